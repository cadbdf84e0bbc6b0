package detect_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// The cloud network has no inventory, and its workloads share one subnet.
const (
	cloudDuration = 3 * day
	workloadCount = 4
	replicaCount  = 6
	// onset is when most scenarios begin.
	onset = day + 10*hour + 7*minute
)

var (
	resolver   = offsetAddress("10.0.9.2", 0)
	bastion    = offsetAddress("10.0.9.3", 0)
	proxy      = offsetAddress("10.0.9.4", 0)
	database   = offsetAddress("10.0.9.10", 0)
	controller = offsetAddress("45.7.0.9", 0)
)

// getReplica interleaves the addresses of the workloads.
func getReplica(workload, replica int) flow.Addr {
	return offsetAddress("10.0.4.1", replica*workloadCount+workload)
}

// addReplica adds the normal traffic of a host. Only workload 0 uses the database.
func (t *trafficBuilder) addReplica(workload int, host flow.Addr, start, duration time.Duration) {
	t.repeatPeriodically(20*minute, 1, start, duration, func(offset time.Duration) {
		t.addSession(offset, host, resolver, 53, 0, t.Uint64N(200)).Proto = flow.UDP
		t.addSession(offset, host, offsetAddress("10.0.9.10", workload), []uint16{5432, 6379, 9092, 8080}[workload], t.Uint64N(9000), t.Uint64N(90_000))
		t.addSession(offset, host, offsetAddress("93.184.0.1", workload<<16), 443, t.Uint64N(5000), t.Uint64N(50_000))
	})
}

func newCloud() *trafficBuilder {
	t := newTrafficBuilder()
	for workload := range workloadCount {
		for replica := range replicaCount {
			t.addReplica(workload, getReplica(workload, replica), 0, cloudDuration)
		}
	}
	t.repeatPeriodically(90*minute, 1, 0, cloudDuration, func(offset time.Duration) {
		t.addSession(offset, bastion, getReplica(t.IntN(workloadCount), t.IntN(replicaCount)), 22, 40_000, 90_000)
	})
	return t
}

// addCalls adds small calls from client until the end of the input.
func (t *trafficBuilder) addCalls(client, server flow.Addr, port uint16, period time.Duration, jitter float64, start time.Duration) {
	t.repeatPeriodically(period, jitter, start, cloudDuration-start, func(offset time.Duration) {
		t.addSession(offset, client, server, port, 700+t.Uint64N(40), 3000)
	})
}

// addLongSession adds one connection with the given bytes per second.
func (t *trafficBuilder) addLongSession(start, duration time.Duration, client, server flow.Addr, port uint16, sentRate, receivedRate float64) *flow.Flow {
	f := t.addSession(start, client, server, port, uint64(sentRate*duration.Seconds()), uint64(receivedRate*duration.Seconds()))
	f.End += int64(duration)
	return f
}

// cloudAttacks each produce one serious finding of their kind.
var cloudAttacks = []struct {
	name string
	kind finding.Kind
	add  func(t *trafficBuilder)
}{
	{"beacon on four hosts", finding.Beacon, func(t *trafficBuilder) {
		for i := range 4 {
			t.addCalls(getReplica(1, i), controller, 443, 5*minute, 0.2, onset)
		}
	}},
	{"implant in a workload's image", finding.Beacon, func(t *trafficBuilder) {
		for i := range replicaCount {
			t.addCalls(getReplica(1, i), controller, 443, 2*minute, 0.3, onset+time.Duration(i)*3*minute)
		}
	}},
	{"session with an unreliable server", finding.Beacon, func(t *trafficBuilder) {
		repeatEvenly(2, 3*hour, day, func(start time.Duration, _ int) {
			repeatEvenly(7, start, 5*minute, func(offset time.Duration, _ int) {
				t.addProbe(offset, getReplica(1, 0), controller, 443, flow.Unanswered)
			})
			t.addLongSession(start+5*minute, 11*hour, getReplica(1, 0), controller, 443, 9, 9)
		})
	}},
	{"beacon from the first record", finding.Beacon, func(t *trafficBuilder) { t.addCalls(getReplica(1, 0), controller, 443, minute, 0.3, 0) }},
	{"slow beacon", finding.Beacon, func(t *trafficBuilder) { t.addCalls(getReplica(1, 0), controller, 443, 3*hour, 0.2, onset) }},
	{"short beacon", finding.Beacon, func(t *trafficBuilder) {
		t.addCalls(getReplica(1, 0), controller, 443, minute, 0.1, cloudDuration-20*minute)
	}},
	{"refused channel", finding.Beacon, func(t *trafficBuilder) {
		repeatEvenly(700, onset, 8*minute, func(offset time.Duration, _ int) {
			t.addProbe(offset, getReplica(1, 0), controller, 7001, flow.Refused)
		})
	}},
	{"interactive shell", finding.Beacon, func(t *trafficBuilder) { t.addLongSession(onset, hour, getReplica(1, 0), controller, 443, 90, 15) }},
	{"rotating addresses", finding.Beacon, func(t *trafficBuilder) {
		t.repeatPeriodically(10*minute, 0.2, onset, day, func(offset time.Duration) {
			t.addSession(offset, getReplica(1, 0), offsetAddress("45.0.0.1", t.IntN(40)<<16), 443, 700+t.Uint64N(40), 3000)
		})
	}},
	{"beacon through a proxy", finding.Beacon, func(t *trafficBuilder) {
		for i := range replicaCount {
			t.repeatPeriodically(20*minute, 1, 0, cloudDuration, func(offset time.Duration) {
				t.addSession(offset, getReplica(2, i), proxy, 3128, t.Uint64N(5000), t.Uint64N(90_000))
			})
		}
		t.addCalls(getReplica(1, 0), proxy, 3128, 4*minute, 0.2, onset)
	}},
	{"beacon to an internal host", finding.Beacon, func(t *trafficBuilder) {
		t.addCalls(getReplica(1, 0), getReplica(2, 0), 8443, 2*minute, 0.2, onset)
	}},
	{"miners on a whole workload", "cryptomining", func(t *trafficBuilder) {
		for i := range replicaCount {
			t.addLongSession(onset, day, getReplica(1, i), controller, 3333, 12, 20)
		}
	}},
	{"spam", "spam", func(t *trafficBuilder) {
		repeatEvenly(60, onset, hour, func(offset time.Duration, i int) {
			t.addSession(offset, getReplica(1, 0), offsetAddress("45.0.0.1", i<<16), 25, 4000, 600)
		})
	}},
	{"first use of a database", "new-connection", func(t *trafficBuilder) { t.addSession(onset, getReplica(3, 0), database, 5432, 4000, 60_000) }},
	{"exposed database", "new-connection", func(t *trafficBuilder) { t.addSession(onset, controller, database, 5432, 4000, 60_000) }},
	{"nightly pull by a regular client", "unusual-volume", func(t *trafficBuilder) {
		repeatEvenly(2, onset, 2*day, func(offset time.Duration, _ int) { t.addSession(offset, getReplica(0, 0), database, 5432, 9000, 4e9) })
	}},
	{"data in DNS queries", "unusual-volume", func(t *trafficBuilder) {
		t.repeatPeriodically(2*time.Second, 1, onset, 2*hour, func(offset time.Duration) {
			t.addSession(offset, getReplica(1, 0), resolver, 53, t.Uint64N(100), 0).Proto = flow.UDP
		})
	}},
	{"nightly theft", finding.Exfiltration, func(t *trafficBuilder) {
		repeatEvenly(3, 2*hour, 3*day, func(offset time.Duration, _ int) { t.addSession(offset, getReplica(1, 0), controller, 443, 3e9, 9000) })
	}},
	{"small upload", finding.Exfiltration, func(t *trafficBuilder) { t.addSession(onset, getReplica(1, 0), controller, 443, 44e6, 9000) }},
	{"one hop", finding.LateralMovement, func(t *trafficBuilder) { t.addSession(onset, getReplica(1, 0), getReplica(0, 0), 22, 40_000, 90_000) }},
}

// cloudLookAlikes are normal changes and dependencies that resemble those attacks.
var cloudLookAlikes = map[string]func(t *trafficBuilder){
	"agent rollout": func(t *trafficBuilder) {
		for i := range replicaCount {
			t.addCalls(getReplica(1, i), controller, 443, 2*minute, 0.1, onset+time.Duration(i)*3*minute)
		}
	},
	"rollout of a database client": func(t *trafficBuilder) {
		for i := range replicaCount {
			t.addLongSession(onset+time.Duration(i)*3*minute, day, getReplica(3, i), database, 5432, 100, 900)
		}
	},
	"autoscaling": func(t *trafficBuilder) {
		for i := range 4 {
			t.addReplica(0, getReplica(0, replicaCount+i), onset, 5*hour)
			t.addSession(onset+minute, bastion, getReplica(0, replicaCount+i), 22, 900_000, 9000)
		}
	},
	"outage": func(t *trafficBuilder) {
		for i := range replicaCount {
			t.repeatPeriodically(30*time.Second, 0.3, onset, 3*hour, func(offset time.Duration) {
				t.addProbe(offset, getReplica(0, i), offsetAddress("93.184.0.1", 0), 443, flow.Unanswered)
			})
		}
	},
	"managed database on an uncommon port": func(t *trafficBuilder) {
		for i := range replicaCount {
			t.addLongSession(0, cloudDuration, getReplica(2, i), controller, 25060, 100, 900)
		}
	},
	"VPN tunnel": func(t *trafficBuilder) {
		t.addLongSession(0, cloudDuration, bastion, controller, 51821, 900, 500).Proto = flow.UDP
	},
	"mail relay": func(t *trafficBuilder) {
		t.repeatPeriodically(10*minute, 1, 0, cloudDuration, func(offset time.Duration) {
			t.addSession(offset, getReplica(0, t.IntN(replicaCount)), proxy, 25, t.Uint64N(9000), 600)
			t.addSession(offset, proxy, offsetAddress("45.0.0.1", t.IntN(200)<<16), 25, t.Uint64N(9000), 600)
		})
	},
	"webhook sender": func(t *trafficBuilder) {
		t.repeatPeriodically(4*minute, 1, 0, cloudDuration, func(offset time.Duration) {
			t.addSession(offset, getReplica(2, 0), offsetAddress("45.0.0.1", t.IntN(1<<24)), []uint16{443, 443, 443, 8443}[t.IntN(4)], 500+t.Uint64N(2000), 4000)
		})
	},
	"CI runner": func(t *trafficBuilder) {
		t.repeatPeriodically(hour, 1, 0, cloudDuration, func(offset time.Duration) {
			t.addSession(offset, bastion, offsetAddress("45.0.0.1", t.IntN(1<<24)), 443, 9000, t.Uint64N(2e8))
		})
	},
	"partner polling": func(t *trafficBuilder) { t.addCalls(getReplica(1, 0), controller, 443, minute, 0.01, 0) },
	"dead endpoint": func(t *trafficBuilder) {
		t.repeatPeriodically(minute, 0.1, 0, cloudDuration, func(offset time.Duration) { t.addProbe(offset, getReplica(1, 0), controller, 8126, flow.Unanswered) })
	},
	"failover": func(t *trafficBuilder) {
		t.addLongSession(0, onset, proxy, database, 5432, 100, 900)
		t.addLongSession(onset+hour, hour, database, proxy, 5432, 100, 1e6)
	},
	"nightly transfer through a tunnel": func(t *trafficBuilder) {
		repeatEvenly(72, 0, cloudDuration, func(offset time.Duration, i int) {
			f := t.addLongSession(offset, 59*minute, proxy, controller, 4500, 90, 50)
			f.Proto = flow.UDP
			if i%24 == 23 {
				f.SrcPackets = 2e6
				f.SrcBytes = 2.8e9
			}
		})
	},
	"deployment from a second runner": func(t *trafficBuilder) {
		repeatEvenly(3, 2*hour, 2*day, func(start time.Duration, run int) {
			repeatEvenly(replicaCount, start, 2*minute, func(offset time.Duration, i int) {
				t.addSession(offset, getReplica(3, run/2), getReplica(1, i), 22, 900_000, 9000)
			})
		})
	},
	"browsing after an idle night": func(t *trafficBuilder) {
		repeatEvenly(40, onset, 30*minute, func(offset time.Duration, i int) {
			t.addSession(offset, getReplica(1, 0), offsetAddress("46.0.0.1", i<<16), 443, t.Uint64N(5000), t.Uint64N(900_000))
		})
		t.repeatPeriodically(8*minute, 1, onset, 6*hour, func(offset time.Duration) {
			t.addLongSession(offset, 2*minute+time.Duration(t.IntN(200))*time.Second, getReplica(1, 0), controller, 80, 10, 30)
		})
	},
	"nightly dump": func(t *trafficBuilder) {
		t.addReplica(3, proxy, 0, cloudDuration)
		repeatEvenly(3, 20*hour, 3*day, func(offset time.Duration, _ int) { t.addSession(offset, proxy, database, 5432, 9000, 2e10) })
	},
}

// listSerious returns the serious findings of the cloud network with the traffic of add.
func listSerious(t *testing.T, add func(*trafficBuilder)) (serious []finding.Finding) {
	t.Helper()
	traffic := newCloud()
	add(traffic)
	for _, foundFinding := range runDetectors(t, newSpool(t, traffic.flows), detect.Options{}).Findings {
		if foundFinding.Severity >= finding.Medium {
			serious = append(serious, foundFinding)
		}
	}
	return serious
}

func TestCloudAttackIsOneSeriousFinding(t *testing.T) {
	for _, attack := range cloudAttacks {
		serious := listSerious(t, attack.add)
		if len(serious) != 1 || serious[0].Kind != attack.kind || serious[0].Score.Severity() != serious[0].Severity {
			t.Errorf("%s: expected one %s, found %+v", attack.name, attack.kind, serious)
		}
	}
}

func TestCloudLookAlikeIsNotSerious(t *testing.T) {
	for name, add := range cloudLookAlikes {
		for _, foundFinding := range listSerious(t, add) {
			t.Errorf("%s: %s %v", name, foundFinding.Summary, foundFinding.Score)
		}
	}
}

func TestWormOnWholeWorkloadIsNoRollout(t *testing.T) {
	serious := listSerious(t, func(t *trafficBuilder) {
		repeatEvenly(replicaCount, onset, hour, func(start time.Duration, i int) {
			t.addCalls(getReplica(1, i), controller, 443, 2*minute, 0, start)
			t.addSession(start+8*minute, getReplica(1, i), getReplica(1, (i+1)%replicaCount), 8080, 900, 900)
		})
	})
	if !slices.ContainsFunc(serious, func(foundFinding finding.Finding) bool { return foundFinding.Kind == finding.Beacon }) {
		t.Errorf("expected a beacon, found %+v", serious)
	}
}

func TestBackupOverBothIPVersionsIsNotSerious(t *testing.T) {
	names := new(flow.Names)
	asset := names.Assets.Add(flow.Asset{Instance: "i-1"})
	traffic := newCloud()
	senders := []flow.Addr{getReplica(1, 0), flow.AddrFrom(netip.MustParseAddr("fd00::5"))}
	receivers := []flow.Addr{controller, flow.AddrFrom(netip.MustParseAddr("2600:1f00::9"))}
	repeatEvenly(int(cloudDuration/hour), 0, cloudDuration, func(offset time.Duration, i int) {
		family := i / 60 // the client changes to IPv6 on the third day
		traffic.addSession(offset, senders[family], receivers[family], 443, 1e8, 9000).SrcAsset = asset
	})
	for _, foundFinding := range runDetectors(t, newSpool(t, traffic.flows), detect.Options{Names: names}).Findings {
		if foundFinding.Kind == finding.Exfiltration && foundFinding.Severity >= finding.Medium {
			t.Errorf("%s %v", foundFinding.Summary, foundFinding.Score)
		}
	}
}
