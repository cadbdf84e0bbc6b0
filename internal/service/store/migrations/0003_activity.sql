-- Separates an incident's activity from its status. Format 1 closed every incident whose traffic stopped.

-- +goose Up
ALTER TABLE incidents ADD COLUMN activity TEXT NOT NULL DEFAULT 'ongoing';
UPDATE incidents SET activity = 'ended' WHERE status = 'closed';

-- The incidents that the inactivity timeout closed, with the analyst's last action, if any.
CREATE TEMP TABLE timed_out AS
SELECT n, severity, verdict,
    (SELECT value ->> 'action' FROM json_each(body, '$.history')
        WHERE value ->> 'automatic' IS NULL ORDER BY key DESC LIMIT 1) AS last_action
FROM incidents JOIN bodies USING (n)
WHERE status = 'closed' AND NOT withdrawn AND body ->> '$.history[#-1].automatic' AND body ->> '$.history[#-1].action' = 'close';
DELETE FROM timed_out WHERE severity < 2 AND coalesce(last_action, '') NOT IN ('acknowledge', 'confirm', 'reopen');

UPDATE incidents SET status = iif(last_action IN ('acknowledge', 'confirm'), 'acknowledged', 'open')
FROM timed_out WHERE incidents.n = timed_out.n;

UPDATE bodies SET body = json_set(body,
    '$.tracking.end_notified', json('true'),
    '$.history[#]', json_object('time', strftime('%Y-%m-%dT%H:%M:%SZ'), 'action', 'reopen', 'automatic', json('true'),
        'note', 'An earlier version closed this incident because its traffic stopped.'))
WHERE n IN (SELECT n FROM timed_out);
DROP TABLE timed_out;

UPDATE bodies SET body = json_set(body, '$.status', status, '$.activity', activity)
FROM incidents WHERE incidents.n = bodies.n;

-- No destination receives an existing incident as new.
UPDATE bodies SET body = json_insert(body, '$.tracking.announced', body ->> 'severity')
WHERE n IN (SELECT n FROM incidents WHERE status != 'closed' AND (suppression = 0 OR activity = 'ended'));

DROP INDEX incidents_by_status;
CREATE INDEX incidents_by_activity ON incidents (activity, last_seen);

CREATE TABLE removed_suppressions (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
