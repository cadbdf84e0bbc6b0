package detect

import "testing"

func TestEveryKindHasGuidance(t *testing.T) {
	for _, kind := range Kinds() {
		guidance := DescribeKind(kind).Guidance
		if guidance.Action == "" || guidance.Explanation == "" || len(guidance.BenignCauses) == 0 || len(guidance.NextSteps) == 0 {
			t.Errorf("kind %s has incomplete guidance: %+v", kind, guidance)
		}
	}
}
