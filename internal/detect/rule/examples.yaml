# Examples to adapt. Try them on your logs with: flowsieve rules test FILE PATH...

# One incident for each database that opens a connection to the internet.
# Workloads come from the logs or from --inventory.
- name: database-egress
  description: Databases never connect to the internet.
  where: src_workload contains "db" && direction == "outbound"
  group_by: [src]
  severity: high
  technique: T1048

# One incident for each exposed service.
- name: exposed-admin-port
  where: direction == "inbound" && outcome == "answered" && dport in [23, 445, 2375, 3389, 5432, 6379, 9200]
  group_by: [dst, dport]
  severity: high
  technique: T1133

# A threshold: a host that the firewall blocks from 20 servers within five minutes.
- name: blocked-egress-burst
  where: direction == "outbound" && outcome == "rejected"
  group_by: [src]
  threshold: {targets: 20, window: 5m}
  severity: medium

# Only pairs of hosts that have not been seen before. The first week is the learning period.
- name: new-ssh-path
  where: direction == "internal" && dport == 22 && outcome == "answered"
  group_by: [src, dst]
  first_seen: 7d
  severity: medium
  technique: T1021.004
