package behavior

// Thresholds that several detectors share.
const (
	// DayHours is a day plus one hour of margin, in which any daily job has run.
	DayHours = 25
	// WarmUpHours is the minimum number of other windows that can serve as a baseline.
	WarmUpHours = 2
	// RoutineHours is the minimum input length in which activity can be recognized as routine.
	RoutineHours = 6
	// SustainedHours is the number of windows at full rate that rules out an accident.
	SustainedHours = 3
	// DefaultIdleHours is the idle timeout of most candidates. It spans an attacker's overnight pause.
	DefaultIdleHours = 24
	// DefaultCapacity bounds most trackers at far more candidates than anyone can review, in a few megabytes.
	DefaultCapacity = 20_000
	// PollingAttempts is the number of attempts per target that indicates monitoring instead of discovery.
	PollingAttempts = 4
	// PrecedentRatio is the minimum fraction of an amount that counts as a precedent for it.
	PrecedentRatio = 0.25
	// DistributedSourceCount is the minimum number of sources of a distributed attack.
	DistributedSourceCount = 10
	// LargeNetworkHosts is the minimum host count at which one host's deviation from the others is informative.
	LargeNetworkHosts = 10
)
