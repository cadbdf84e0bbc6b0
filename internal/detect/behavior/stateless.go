package behavior

// Stateless is a detector that only evaluates the state that the engine shares.
type Stateless func(evaluation *Evaluation) []Finding

// Observe does nothing.
func (Stateless) Observe(*Observation) []*Edge { return nil }

// Evaluate calls s.
func (s Stateless) Evaluate(evaluation *Evaluation) []Finding { return s(evaluation) }

// Clone returns s.
func (s Stateless) Clone() Detector { return s }
