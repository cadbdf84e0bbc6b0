package inventory

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// pod holds the fields of a Kubernetes Pod that identify a host.
type pod struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name            string            `json:"name"`
		Namespace       string            `json:"namespace"`
		Labels          map[string]string `json:"labels"`
		OwnerReferences []struct {
			Kind       string `json:"kind"`
			Name       string `json:"name"`
			Controller bool   `json:"controller"`
		} `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		NodeName    string `json:"nodeName"`
		HostNetwork bool   `json:"hostNetwork"`
	} `json:"spec"`
	Status struct {
		Phase  string `json:"phase"`
		PodIP  string `json:"podIP"`
		PodIPs []struct {
			IP string `json:"ip"`
		} `json:"podIPs"`
	} `json:"status"`
}

func (inv *Inventory) addPods(pods []pod) error {
	for i := range pods {
		item := &pods[i]
		if item.Kind != "" && item.Kind != "Pod" {
			return fmt.Errorf("item %d is a %s, not a Pod: use `kubectl get pods -A -o json`", i+1, item.Kind)
		}
		// A terminated pod still lists an address that may have been reassigned.
		if item.Status.Phase == "Succeeded" || item.Status.Phase == "Failed" {
			continue
		}
		entry := item.buildEntry()
		if err := inv.addAddress("podIP", item.Status.PodIP, entry, sourcePods); err != nil {
			return err
		}
		for _, other := range item.Status.PodIPs {
			if other.IP == item.Status.PodIP {
				continue
			}
			if err := inv.addAddress("podIPs", other.IP, entry, sourcePods); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pod) buildEntry() Entry {
	// A host-network pod shares its node's address with the kubelet and other daemons.
	if p.Spec.HostNetwork {
		return Entry{Name: p.Spec.NodeName}
	}
	namespace := cmp.Or(p.Metadata.Namespace, "default") + "/"
	return Entry{Name: namespace + p.Metadata.Name, Asset: flow.Asset{Workload: namespace + p.workloadName()}}
}

var (
	// A Deployment suffixes its ReplicaSet names with a hash in an alphabet without vowels.
	templateHashPattern = regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz2456789]{6,10}$`)
	// A CronJob suffixes its Job names with the scheduled time in Unix minutes.
	cronSuffixPattern = regexp.MustCompile(`-\d{8,}$`)
)

// workloadName returns a name that is stable across restarts, rollouts and scheduled runs.
func (p *pod) workloadName() string {
	labels := p.Metadata.Labels
	for _, owner := range p.Metadata.OwnerReferences {
		if !owner.Controller && len(p.Metadata.OwnerReferences) > 1 {
			continue
		}
		switch hash := labels["pod-template-hash"]; {
		case owner.Kind == "ReplicaSet" && hash != "":
			return strings.TrimSuffix(owner.Name, "-"+hash)
		case owner.Kind == "ReplicaSet":
			return templateHashPattern.ReplaceAllString(owner.Name, "")
		case owner.Kind == "Job":
			return cronSuffixPattern.ReplaceAllString(owner.Name, "")
		case owner.Kind != "Node":
			return owner.Name
		}
	}
	return cmp.Or(labels["app.kubernetes.io/name"], labels["app"], p.Metadata.Name)
}
