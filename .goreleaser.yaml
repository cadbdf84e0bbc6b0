version: 2
project_name: flowsieve

builds:
  - main: ./cmd/flowsieve
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath, -buildvcs=true] # --version prints the tag that Go stamps
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files: [LICENSE, README.md, CHANGELOG.md, docs/*, deploy/*]
    format_overrides:
      - goos: windows
        formats: [zip]

nfpms:
  - formats: [deb]
    description: Intrusion detection for cloud networks, from their flow logs
    maintainer: The flowsieve authors
    license: Apache-2.0
    section: net
    contents:
      - src: LICENSE
        dst: /usr/share/doc/flowsieve/copyright
      - src: docs
        dst: /usr/share/doc/flowsieve/docs
        type: tree

changelog:
  disable: true
