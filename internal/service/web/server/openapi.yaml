openapi: 3.0.3
info:
  title: flowsieve
  version: "1"
  description: >-
    The API of `flowsieve serve`. Later releases may add operations and fields. Times are RFC 3339.
    Fields that an input cannot supply are omitted. `x-role` is the lowest role that may use an operation.
    Without it, that is viewer for GET and admin for any other method.
  license: {name: Apache-2.0}
security:
  - token: []

paths:
  /api/v1/incidents:
    get:
      operationId: listIncidents
      summary: List incidents
      description: An incident must match every filter. An unknown parameter is an error.
      parameters:
        - {name: status, in: query, explode: false, schema: {type: array, items: {$ref: "#/components/schemas/Status"}}}
        - {name: severity, in: query, explode: false, schema: {type: array, items: {$ref: "#/components/schemas/Severity"}}}
        - {name: kind, in: query, explode: false, schema: {type: array, items: {$ref: "#/components/schemas/Kind"}}}
        - {name: verdict, in: query, explode: false, schema: {type: array, items: {$ref: "#/components/schemas/Verdict"}}}
        - {name: activity, in: query, explode: false, schema: {type: array, items: {$ref: "#/components/schemas/Activity"}}}
        - {name: assignee, in: query, explode: false, description: "User names, or - for none.", schema: {type: array, items: {type: string}}}
        - {name: host, in: query, description: "An address or CIDR range that contains any source or target, or the name, workload or instance of a listed host.", schema: {type: string}}
        - {name: q, in: query, description: "Words that must all be in the id, summary, kind, class, addresses or host names.", schema: {type: string}}
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - {name: time, in: query, description: Whether incidents must be active or start between since and until., schema: {type: string, enum: [active, started]}}
        - {name: suppressed, in: query, description: List the suppressed incidents instead of the others., schema: {type: boolean, default: false}}
        - {name: withdrawn, in: query, description: List the withdrawn incidents instead of the others., schema: {type: boolean, default: false}}
        - {name: sort, in: query, schema: {type: string, enum: [severity, newest], default: severity}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: cursor, in: query, description: "The position in the list as it was at the first page. `next` supplies it.", schema: {type: string}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [incidents, total]
                properties:
                  incidents: {type: array, items: {$ref: "#/components/schemas/Incident"}}
                  total: {type: integer, description: The number of matching incidents.}
                  next: {type: string, description: The path of the next page. Absent on the last page.}
        default: &error {$ref: "#/components/responses/Error"}

  /api/v1/incidents/{id}:
    parameters: [$ref: "#/components/parameters/incident"]
    get:
      operationId: getIncident
      summary: Get an incident, with its links and timeline
      responses: {"200": {$ref: "#/components/responses/Incident"}, default: *error}

  /api/v1/incidents/{id}/flows:
    parameters: [$ref: "#/components/parameters/incident"]
    get:
      operationId: getFlows
      summary: Download the flows of an incident
      responses:
        "200":
          description: The columns of `scan --evidence`. Spreadsheet formulas are escaped.
          headers: {Flowsieve-Missing-Sensors: {description: The sensors that did not answer., schema: {type: string}}}
          content: {text/csv: {schema: {type: string}}}
        default: *error

  /api/v1/incidents/{id}/triage:
    parameters: [$ref: "#/components/parameters/incident"]
    post:
      operationId: triage
      x-role: analyst
      summary: Acknowledge, close, reopen, mark benign, confirm, assign or comment on an incident, or clear its verdict
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [action]
              additionalProperties: false
              properties:
                action: {type: string, enum: [acknowledge, close, reopen, benign, confirm, clear, assign, comment]}
                class: {type: string, description: "With confirm, the class that later models assign to the attack."}
                note: {type: string, description: Required with comment.}
                assignee: {type: string, description: "With assign, an analyst or administrator. Omit it to unassign."}
      responses: {"200": {$ref: "#/components/responses/Incident"}, default: *error}

  /api/v1/flows:
    get:
      operationId: searchFlows
      summary: Search the flow history, the sensors' included
      description: Selects the flows that overlap the period. Closing the connection cancels the search.
      parameters:
        - {name: where, in: query, description: "An expression, as in `flows --where`.", schema: {type: string}}
        - {name: group_by, in: query, explode: false, description: The key columns of groups., schema: {type: array, items: {type: string}}}
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - {name: sort, in: query, description: "The order of groups; bytes by default.", schema: {type: string, enum: [bytes, packets, flows, first_seen, last_seen]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: cursor, in: query, description: "`next` supplies it.", schema: {type: string}}
      responses:
        "200":
          description: One page of flows or, with group_by, of groups.
          content:
            application/json:
              schema:
                type: object
                properties:
                  flows: {type: array, description: "Newest first, with the fields of `flows --format json`.", items: {type: object}}
                  groups: {type: array, description: "The keys, then flows, packets, bytes, first_seen and last_seen.", items: {type: object}}
                  total: {type: integer, description: The number of groups.}
                  next: {type: string, description: The path of the next page. Absent on the last page.}
                  missing_sensors: {type: array, description: The sensors that did not answer., items: {type: string}}
        default: *error

  /api/v1/suppressions:
    get:
      operationId: listSuppressions
      summary: List the suppressions, the oldest first
      responses:
        "200":
          description: All suppressions.
          content:
            application/json:
              schema:
                type: object
                required: [suppressions, removed]
                properties:
                  suppressions: {type: array, items: {$ref: "#/components/schemas/Suppression"}}
                  removed: {type: array, description: "The last 1,000 removed ones, the latest first.", items: {$ref: "#/components/schemas/Suppression"}}
        default: *error
    post:
      operationId: addSuppression
      x-role: analyst
      summary: Hide the incidents, past and future, whose flows all match the conditions
      requestBody: &suppressionBody
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [reason, conditions]
              additionalProperties: false
              properties:
                reason: {type: string}
                conditions: {$ref: "#/components/schemas/Conditions"}
                expires: {type: string, description: "A time, or the last day (UTC) on which it applies."}
      responses: &suppressionCreated
        "201":
          description: The suppression, with the number of incidents that it hides.
          content: {application/json: {schema: {$ref: "#/components/schemas/Suppression"}}}
        default: *error

  /api/v1/suppressions/preview:
    post:
      operationId: previewSuppression
      x-role: analyst
      summary: Count the incidents that a suppression would hide, and change nothing
      requestBody: *suppressionBody
      responses: &suppressionPreview
        "200":
          description: The number of incidents.
          content: {application/json: {schema: {type: object, required: [incidents], properties: {incidents: {type: integer}}}}}
        default: *error

  /api/v1/suppressions/{id}/preview:
    post:
      operationId: previewSuppressionReplacement
      x-role: analyst
      summary: Count the incidents that the replacement of a suppression would hide, and change nothing
      parameters: &suppressionID [{name: id, in: path, required: true, schema: {type: integer, format: int64}}]
      requestBody: *suppressionBody
      responses: *suppressionPreview

  /api/v1/suppressions/{id}/replace:
    post:
      operationId: replaceSuppression
      x-role: analyst
      summary: Remove a suppression and add another, with a new id, in one transaction
      parameters: *suppressionID
      requestBody: *suppressionBody
      responses: *suppressionCreated

  /api/v1/suppressions/{id}:
    delete:
      operationId: removeSuppression
      x-role: analyst
      summary: Remove a suppression, and restore its incidents
      parameters: *suppressionID
      responses: {"204": {description: The suppression was removed.}, default: *error}

  /api/v1/indicators:
    get:
      operationId: listIndicatorFiles
      summary: List the threat lists
      responses: {"200": {$ref: "#/components/responses/SignatureFiles"}, default: *error}
    post:
      operationId: saveIndicatorFile
      summary: Save a threat list, in place of any saved one of that name
      requestBody: &signatureBody
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SignatureText"}}}
      responses: {"200": {$ref: "#/components/responses/SignatureFiles"}, default: *error}

  /api/v1/indicators/preview:
    post:
      operationId: previewIndicatorFile
      x-role: analyst
      summary: Match a threat list against the history, without saving it
      requestBody: *signatureBody
      responses:
        "200": {description: What it would have matched., content: {application/json: {schema: {$ref: "#/components/schemas/SignaturePreview"}}}}
        default: *error

  /api/v1/indicators/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getIndicatorFile
      summary: Get the text of a threat list
      responses:
        "200": {description: The file., content: {application/json: {schema: {$ref: "#/components/schemas/SignatureText"}}}}
        default: *error
    delete:
      operationId: removeIndicatorFile
      summary: Remove a saved threat list. Its incidents remain
      responses: {"204": {description: The file was removed.}, default: *error}

  /api/v1/rules:
    get:
      operationId: listRuleFiles
      summary: List the rule files
      responses: {"200": {$ref: "#/components/responses/SignatureFiles"}, default: *error}
    post:
      operationId: saveRuleFile
      summary: Save a rule file, in place of any saved one of that name
      requestBody: *signatureBody
      responses: {"200": {$ref: "#/components/responses/SignatureFiles"}, default: *error}

  /api/v1/rules/preview:
    post:
      operationId: previewRuleFile
      x-role: analyst
      summary: Match a rule file against the history, without saving it
      requestBody: *signatureBody
      responses:
        "200": {description: What it would have matched., content: {application/json: {schema: {$ref: "#/components/schemas/SignaturePreview"}}}}
        default: *error

  /api/v1/rules/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getRuleFile
      summary: Get the text of a rule file
      responses:
        "200": {description: The file., content: {application/json: {schema: {$ref: "#/components/schemas/SignatureText"}}}}
        default: *error
    delete:
      operationId: removeRuleFile
      summary: Remove a saved rule file. Its incidents remain
      responses: {"204": {description: The file was removed.}, default: *error}

  /api/v1/hosts/{address}:
    get:
      operationId: getHost
      summary: Get the traffic and peers of an address in the lookback window
      parameters: [{name: address, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: The host., content: {application/json: {schema: {$ref: "#/components/schemas/HostActivity"}}}}
        default: *error

  /api/v1/incidents/{id}/drafts:
    parameters: [$ref: "#/components/parameters/incident"]
    get:
      operationId: listDrafts
      summary: Draft a block of an incident for each platform, without applying it
      responses:
        "200":
          description: The drafts of `contain --json`.
          content:
            application/json:
              schema:
                type: object
                required: [drafts]
                properties: {drafts: {type: array, items: {$ref: "#/components/schemas/Draft"}}}
        default: *error

  /api/v1/sequences:
    get:
      operationId: listSequences
      summary: List up to 100 attack sequences, active and severe ones first
      responses:
        "200":
          description: The sequences.
          content:
            application/json:
              schema:
                type: object
                required: [sequences]
                properties: {sequences: {type: array, items: {$ref: "#/components/schemas/Sequence"}}}
        default: *error

  /api/v1/sequences/{id}:
    parameters: [$ref: "#/components/parameters/incident"]
    get:
      operationId: getSequence
      summary: Get the attack sequence that an incident names in `sequence`
      responses:
        "200": {description: The sequence., content: {application/json: {schema: {$ref: "#/components/schemas/Sequence"}}}}
        default: *error

  /api/v1/traffic:
    get:
      operationId: getTraffic
      summary: Count flows and bytes over time
      description: The default is the day up to the newest flow. A range may have up to 10,080 periods.
      parameters:
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - {name: step, in: query, description: "Whole minutes, such as 5m or 1d.", schema: {type: string, default: 1h}}
      responses:
        "200":
          description: The periods that have flows, in order.
          content:
            application/json:
              schema: {type: object, required: [periods], properties: {periods: {type: array, items: {$ref: "#/components/schemas/Traffic"}}}}
        default: *error

  /api/v1/model:
    get:
      operationId: getModel
      summary: Get the model's versions, drift and achieved alert rate
      responses: {"200": {$ref: "#/components/responses/Baseline"}, default: *error}

  /api/v1/model/retrain:
    post:
      operationId: retrain
      summary: Train a new version now
      responses: {"202": {description: Training runs in the background.}, default: *error}

  /api/v1/model/versions/{version}/activate:
    post:
      operationId: activateVersion
      summary: Roll back, or forward, to a stored version
      parameters: [{name: version, in: path, required: true, schema: {type: integer, format: int64}}]
      responses: {"200": {$ref: "#/components/responses/Baseline"}, default: *error}

  /api/v1/me:
    get:
      operationId: getCurrentUser
      summary: Get the user of the token or session
      responses:
        "200": {description: The user., content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}}
        default: *error

  /api/v1/users:
    get:
      operationId: listUsers
      summary: List the users, except the built-in administrator
      responses:
        "200":
          description: The users, by name.
          content:
            application/json:
              schema: {type: object, required: [users], properties: {users: {type: array, items: {$ref: "#/components/schemas/User"}}}}
        default: *error
    post:
      operationId: addUser
      summary: Add a user, and get its token
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [name, role], properties: {name: {type: string}, role: {$ref: "#/components/schemas/Role"}}}
      responses:
        "201":
          description: The user. Its token cannot be read again.
          content:
            application/json:
              schema:
                type: object
                required: [name, role, token]
                properties: {name: {type: string}, role: {$ref: "#/components/schemas/Role"}, token: {type: string}}
        default: *error

  /api/v1/users/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: revokeUser
      summary: Revoke a user's token, and end its sessions
      responses:
        "204": {description: Revoked.}
        default: *error

  /api/v1/users/{name}/role:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: setUserRole
      summary: Change the role of a user that has a token
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [role], properties: {role: {$ref: "#/components/schemas/Role"}}}}}
      responses:
        "204": {description: Changed. It applies to the user's next request.}
        default: *error

  /api/v1/audit:
    get:
      operationId: listAuditEntries
      summary: List the changes that users made, the newest first
      parameters:
        - {name: user, in: query, schema: {type: string}}
        - {name: action, in: query, description: "A whole action, or its noun, such as `suppression`.", schema: {type: string}}
        - {name: target, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: before, in: query, description: "List the entries with a lower id. `next` supplies it.", schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
                  next: {type: string, description: The path of the next page. Absent on the last page.}
        default: *error

  /api/v1/health:
    get:
      operationId: getHealth
      summary: Get the state of the store and of each input, sensor and destination
      responses:
        "200":
          description: The status of each component.
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
        default: *error

  /api/v1/sensors:
    get:
      operationId: listSensors
      summary: List the sensors
      responses:
        "200":
          description: All sensors.
          content:
            application/json:
              schema: {type: object, required: [sensors], properties: {sensors: {type: array, items: {$ref: "#/components/schemas/Sensor"}}}}
        default: *error

  /api/v1/events:
    get:
      operationId: streamEvents
      summary: Subscribe to change events
      responses:
        "200":
          description: Server-sent events named `changed`, at most one a second and at least one every ten.
          content: {text/event-stream: {schema: {type: string}}}
        default: *error

  /api/v1/openapi.yaml:
    get:
      operationId: describeInYAML
      summary: Get this description
      responses: {"200": {description: The description., content: {application/yaml: {schema: {type: object}}}}, default: *error}

  /api/v1/openapi.json:
    get:
      operationId: describeInJSON
      summary: Get this description as JSON
      responses: {"200": {description: The description., content: {application/json: {schema: {type: object}}}}, default: *error}

  /healthz:
    get:
      operationId: probe
      summary: Probe the service, without the token
      security: []
      responses:
        "200": {description: The status is ok or degraded., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
        "503": {description: The store cannot be written., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    incident: {name: id, in: path, required: true, description: "An incident's id, or that of an incident merged into it.", schema: {type: string}}
    since: {name: since, in: query, description: "A time in UTC such as 2026-01-05T09:00, or 6h or 7d ago.", schema: {type: string}}
    until: {name: until, in: query, description: The exclusive end time in the same format as since., schema: {type: string}}

  responses:
    Error:
      description: 400 for an invalid request, 401 without the token, 403 for a disallowed host or origin or an insufficient role, 404, 405, 413 or 500.
      content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}}
    Incident: {description: The incident., content: {application/json: {schema: {$ref: "#/components/schemas/Incident"}}}}
    SignatureFiles:
      description: The files that flags name, then the saved ones.
      content:
        application/json:
          schema: {type: object, required: [files], properties: {files: {type: array, items: {$ref: "#/components/schemas/SignatureFile"}}}}
    Baseline: {description: The state of the model., content: {application/json: {schema: {$ref: "#/components/schemas/Baseline"}}}}

  schemas:
    Time: {type: string, format: date-time}
    Count: {type: integer, format: int64, minimum: 0}
    Texts: {type: array, items: {type: string}}
    Severity: {type: string, enum: [low, medium, high, critical]}
    Status: {type: string, enum: [open, acknowledged, closed]}
    Verdict: {type: string, enum: [benign, confirmed]}
    Action: {type: string, enum: [acknowledge, close, reopen, benign, confirm, clear, assign, comment, suppress, unsuppress]}
    Activity: {type: string, enum: [ongoing, ended], description: Whether the traffic continues.}
    Kind: {type: string} # the server adds the enum of its kinds
    SignatureText:
      type: object
      required: [text]
      additionalProperties: false
      properties:
        name: {type: string, description: Required for saving.}
        text: {type: string, description: The content of a file for `--indicators` or `--rules`.}
    SignatureFile:
      type: object
      required: [name, editable]
      properties:
        name: {type: string}
        editable: {type: boolean, description: False for a file that a flag names.}
        entries:
          type: object
          required: [addresses, ranges, domains]
          properties:
            addresses: {type: integer}
            ranges: {type: integer}
            domains: {type: integer}
            skipped: {type: object, description: Counts by reason., additionalProperties: {type: integer}}
        rules:
          type: array
          items:
            type: object
            required: [name, where, severity]
            properties:
              name: {type: string}
              description: {type: string}
              where: {type: string}
              severity: {$ref: "#/components/schemas/Severity"}
              technique: {type: string}
              group_by: {$ref: "#/components/schemas/Texts"}
              threshold: {type: string, description: "Text such as: 100 flows in 5 min."}
              first_seen: {type: boolean}
    SignaturePreview:
      type: object
      required: [file, incident_count, flow_count, incidents]
      properties:
        file: {$ref: "#/components/schemas/SignatureFile"}
        since: {type: string, format: date-time, description: Absent if the whole history was searched.}
        incident_count: {type: integer}
        flow_count: {type: integer, format: int64}
        incidents: {type: array, description: "The 20 most severe, with the fields of `scan --format json`.", items: {type: object}}
        warnings: {$ref: "#/components/schemas/Texts"}
        missing_sensors: {$ref: "#/components/schemas/Texts"}
    Draft:
      type: object
      required: [platform, title, notes, apply, undo, where]
      properties:
        platform: {type: string}
        title: {type: string}
        notes: {$ref: "#/components/schemas/Texts"}
        apply: {type: string, description: A shell script.}
        undo: {type: string, description: A shell script.}
        resources: {type: array, items: {type: object}, description: Request bodies of the platform's API.}
        where: {type: string, description: A filter for all the blocked traffic.}
        impact:
          type: object
          description: The other traffic that it would have blocked. It is absent if the flow history has none of the blocked traffic.
          required: [flows, bytes, edges]
          properties:
            flows: {$ref: "#/components/schemas/Count"}
            bytes: {$ref: "#/components/schemas/Count"}
            edges:
              type: array
              items:
                type: object
                required: [src, dst, flows]
                properties:
                  src: {type: string}
                  dst: {type: string}
                  proto: {type: string}
                  dport: {type: integer}
                  flows: {$ref: "#/components/schemas/Count"}
    Sequence:
      type: object
      description: The incidents of one intrusion, except withdrawn, suppressed and benign ones.
      required: [id, severity, title, summary, first_seen, last_seen, steps, status]
      properties:
        id: {type: string}
        severity: {$ref: "#/components/schemas/Severity"}
        title: {type: string}
        summary: {type: string}
        first_seen: {$ref: "#/components/schemas/Time"}
        last_seen: {$ref: "#/components/schemas/Time"}
        entry: {$ref: "#/components/schemas/Session"}
        accounts: {type: array, items: {type: string}}
        steps:
          type: array
          items:
            type: object
            required: [incident, kind, tactic, severity, first_seen, last_seen, source, action, target]
            properties:
              incident: {type: string}
              kind: {$ref: "#/components/schemas/Kind"}
              tactic: {type: string}
              severity: {$ref: "#/components/schemas/Severity"}
              first_seen: {$ref: "#/components/schemas/Time"}
              last_seen: {$ref: "#/components/schemas/Time"}
              source: {type: string}
              action: {type: string}
              target: {type: string}
        acting_hosts: &namedHosts
          type: array
          items: {type: object, required: [address], properties: {address: {type: string}, name: {type: string}}}
        accessed_hosts: *namedHosts
        status: {$ref: "#/components/schemas/Status"}
    Session:
      type: object
      description: The session in which an intrusion likely began.
      required: [source, target, protocol, port, start, summary]
      properties:
        source: {type: string}
        target: {type: string}
        protocol: {type: string}
        port: {type: integer}
        start: {$ref: "#/components/schemas/Time"}
        summary: {type: string}
    Incident:
      type: object
      description: The fields of `scan --format json`, and the triage state.
      required: [id, kind, severity, summary, flows, evidence, status, activity, opened, updated]
      properties:
        id: {type: string, pattern: "^[0-9a-f]{32}$"}
        kind: {$ref: "#/components/schemas/Kind"}
        severity: {$ref: "#/components/schemas/Severity"}
        summary: {type: string}
        first_seen: &time {$ref: "#/components/schemas/Time"}
        last_seen: *time
        sources: &texts {$ref: "#/components/schemas/Texts"}
        source_count: &count {$ref: "#/components/schemas/Count"}
        targets: *texts
        target_count: *count
        ports: {type: array, items: {type: integer}}
        port_count: *count
        domains: *texts
        domain_count: *count
        rule: {type: string, description: The name of the rule that matched.}
        list: {type: string, description: The name of the threat list that matched.}
        indicators: *texts
        protocol: {type: string}
        protocols: *texts
        flows: *count
        bytes: *count
        technique: {type: string, description: A MITRE ATT&CK id.}
        sequence: {type: string, description: The id of its attack sequence.}
        acting_hosts: *texts
        accessed_hosts: *texts
        entry: {$ref: "#/components/schemas/Session"}
        class: {type: string}
        evidence:
          type: array
          items:
            type: object
            required: [feature, observed, usual]
            properties: {feature: {type: string}, observed: {type: number}, usual: {type: number}, unit: {type: string}}
        score: {type: number, description: "The sum of the contributions. Low begins at 6, medium at 8, high at 12 and critical at 16."}
        contributions:
          type: array
          items:
            type: object
            required: [signal, points]
            properties: {signal: {type: string}, points: {type: number}}
        hosts: {type: array, items: {$ref: "#/components/schemas/Host"}}
        command: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        verdict: {$ref: "#/components/schemas/Verdict"}
        activity: {$ref: "#/components/schemas/Activity"}
        assignee: {type: string}
        peak_severity: {$ref: "#/components/schemas/Severity"}
        opened: *time
        updated: *time
        suppression: {type: integer, format: int64, description: "The id of the suppression that hides it, or -1 for the rules of --suppress."}
        withdrawn: {type: boolean, description: Later records invalidated the incident.}
        history:
          type: array
          items:
            type: object
            required: [time, action]
            properties: {time: *time, action: {$ref: "#/components/schemas/Action"}, class: {type: string}, note: {type: string}, user: {type: string}, assignee: {type: string}, automatic: {type: boolean}}
        links:
          type: array
          description: The top source-target pairs. Omitted in lists.
          items: {type: object, properties: {source: {type: string}, target: {type: string}, flows: *count, bytes: *count}}
        timeline:
          type: array
          description: Flows over time. Omitted in lists.
          items: {type: object, properties: {start: *time, end: *time, flows: *count}}
    Host:
      type: object
      required: [address]
      properties: &host
        address: {type: string}
        name: {type: string}
        account: {type: string}
        region: {type: string}
        vpc: {type: string}
        subnet: {type: string}
        interface: {type: string}
        instance: {type: string}
        workload: {type: string}
        service: {type: string}
        role: {type: string}
        tags: {type: string}
        asn: {type: integer, format: int64}
        as_name: {type: string}
        country: {type: string, description: An ISO 3166-1 alpha-2 code.}
    HostActivity:
      type: object
      required: [address, inside, hours, servers, clients]
      properties:
        <<: *host
        inside: {type: boolean}
        first_seen: *time
        last_seen: *time
        hours: {type: array, items: {$ref: "#/components/schemas/Traffic"}}
        servers: {type: array, description: The top servers that the host connected to., items: {$ref: "#/components/schemas/Peer"}}
        clients: {type: array, description: The top clients that connected to the host., items: {$ref: "#/components/schemas/Peer"}}
        server_count: *count
        client_count: *count
    Peer:
      type: object
      properties: {address: {type: string}, port: {type: integer}, protocol: {type: string}, flows: *count, sent: *count, received: *count}
    Traffic:
      type: object
      required: [start, flows, bytes, flagged]
      properties: {start: *time, flows: *count, bytes: *count, flagged: *count}
    Conditions:
      type: object
      description: The keys of a rule file, such as kind, source, target, network, workload, domain, port, vpc and account.
      additionalProperties: *texts
    Suppression:
      type: object
      required: [id, reason, conditions, created, incidents]
      properties:
        id: {type: integer, format: int64}
        reason: {type: string}
        conditions: {$ref: "#/components/schemas/Conditions"}
        expires: *time
        created: *time
        removed: *time
        incidents: {type: integer, description: "The number of incidents that it hides, or hid when it was removed."}
    Role: {type: string, enum: [viewer, analyst, admin]}
    User:
      type: object
      required: [name, role]
      properties: {name: {type: string}, role: {$ref: "#/components/schemas/Role"}, created: *time, oidc: {type: boolean}}
    AuditEntry:
      type: object
      required: [id, time, user, action, target, details]
      properties:
        id: {type: integer, format: int64}
        time: *time
        user: {type: string}
        action: {type: string, description: "NOUN.VERB, such as suppression.remove."}
        target: {type: string, description: The id or name of what was changed.}
        details: {type: object}
    Baseline:
      type: object
      required: [versions, progress, training, fixed, achieved_rate, drift]
      properties:
        versions: {type: array, description: The newest first. None while learning., items: {$ref: "#/components/schemas/Model"}}
        progress: {type: number, description: Progress from 0 to 1 towards the first model.}
        training: {type: boolean}
        error: {type: string, description: Why the last training failed.}
        fixed: {type: boolean, description: The model is never retrained.}
        held: {type: boolean, description: A rollback has paused retraining.}
        requested: {type: boolean, description: A requested model is not trained yet.}
        next: *time
        achieved_rate: {type: number, description: "The fraction of the last day's flows that were flagged, excluding those of behaviour incidents."}
        drift: {type: number, description: "The maximum drift of any feature: 0 for none, 1 for no overlap."}
        features: {type: array, items: {type: object, properties: {feature: {type: string}, drift: {type: number}}}}
    Model:
      type: object
      required: [version, active, hash, method, origin, created]
      properties:
        version: {type: integer, format: int64}
        active: {type: boolean}
        hash: {type: string}
        method: {type: string}
        origin: {type: string, enum: [file, baseline, learned]}
        created: *time
        through: *time
        hours: {type: integer, description: The number of hours of traffic seen before training.}
        flows: *count
        classes: *texts
        fpr: {type: number}
        held_out_rate: {type: number}
        notes: *texts
    Probe:
      type: object
      required: [status]
      properties: &probe
        status: {type: string, enum: [ok, degraded, failing]}
        troubled: {type: array, items: {type: string, enum: [store, inputs, sensors, notifications]}}
    Health:
      type: object
      required: [status, version, started, records, flows, inputs, sensors, notifications]
      properties:
        <<: *probe
        version: {type: string}
        problems: *texts
        started: *time
        records: *count
        damaged: *count
        flows: *count
        newest: *time
        idle: {type: boolean, description: The incidents reflect all available input.}
        delay_ns: &nanoseconds {type: integer, format: int64}
        learning: {type: boolean}
        limits: *texts
        store_error: {type: string}
        store_bytes: *count
        history:
          type: object
          description: The flows that this process keeps searchable. Sensors keep their own.
          required: [flows, bytes]
          properties:
            oldest: {type: string, format: date-time, description: The start of the earliest flow.}
            newest: {type: string, format: date-time}
            flows: *count
            bytes: *count
        inputs: {type: array, items: {$ref: "#/components/schemas/Input"}}
        sensors: {type: array, items: {$ref: "#/components/schemas/Sensor"}}
        notifications: {type: array, items: {$ref: "#/components/schemas/Destination"}}
    Input:
      type: object
      required: [name, kind, records, silent]
      properties:
        name: {type: string}
        kind: {type: string}
        address: {type: string}
        records: *count
        skipped: {type: object, description: A count per reason., additionalProperties: *count}
        dropped: *count
        last_record: *time
        newest: *time
        lag_ns: *nanoseconds
        backlog_bytes: *count
        silent: {type: boolean}
        error: {type: string}
        problems: *texts
        problem_count: *count
        late: {type: integer, description: Objects that were found and read hours after their directory's date.}
        notes: *texts
        coverage_problems: *texts
        files:
          type: array
          description: The first 100 files that are not completely used, most severe first.
          items:
            type: object
            required: [name, state, detail]
            properties:
              name: {type: string}
              state: {type: string, enum: [unreadable, damaged, waiting, ignored]}
              detail: {type: string}
        omitted_files: *count
        gaps:
          type: array
          description: Periods of event time without records, found in the last 24 hours.
          items:
            type: object
            required: [start, end, found]
            properties:
              start: *time
              end: *time
              found: *time
    Sensor:
      type: object
      required: [name, silent, rate, lag_ns]
      properties:
        name: {type: string}
        version: {type: string}
        model: {type: string, description: The hash of the model that it scores with.}
        model_current: {type: boolean}
        last_contact: *time
        silent: {type: boolean}
        rate: {type: number, description: Records per second.}
        lag_ns: *nanoseconds
        records: *count
        dropped: *count
        bytes_sent: *count
        spooled_bytes: *count
        error: {type: string}
        inputs: {type: array, items: {$ref: "#/components/schemas/Input"}}
    Destination:
      type: object
      required: [name, format, pending]
      properties:
        name: {type: string}
        format: {type: string}
        pending: *count
        delivered: *count
        refused: *count
        failures: *count
        last_delivery: *time
        error: {type: string}
        failing_since: *time
