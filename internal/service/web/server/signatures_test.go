package server

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/matching"
)

// The real service's handling of these calls is tested through the binary.

func (s *fakeService) ListSignatureFiles(kind finding.Kind) []matching.File {
	text := s.text
	file := matching.File{Name: "ours", IsEditable: true, Text: []byte(text)}
	if kind == finding.Indicator {
		file.Entries = &matching.EntryCounts{Addresses: 1, Skipped: map[string]int{text: 1}}
	} else {
		file.Rules = []matching.Rule{{
			Name: text, Description: text, Where: text, Severity: finding.High, Technique: text,
			GroupBy: []string{text}, Threshold: text, IsFirstSeen: true,
		}}
	}
	return []matching.File{file, {Name: text}}
}

func (*fakeService) SaveSignatureFile(context.Context, signature.File) error { return nil }

func (*fakeService) RemoveSignatureFile(context.Context, finding.Kind, string) error { return nil }

func (s *fakeService) PreviewSignatureFile(_ context.Context, file signature.File) (*matching.Preview, error) {
	return &matching.Preview{
		File: s.ListSignatureFiles(file.Kind)[0], Since: baseTime, Warnings: []string{s.text}, MissingSensors: []string{s.text},
		IncidentCount: 1, FlowCount: 1, Incidents: []incident.Incident{s.newIncident(0).Incident},
	}, nil
}
