package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestTheRootAndItsWorkersFitTogether(t *testing.T) {
	m, err := decode(example(t, "elastic.yaml"))
	if err != nil || m.root == nil {
		t.Fatalf("want a Deployment too: %v", err)
	}
	root, worker, service := m.root.Spec.Template, m.job.Spec.Template, m.service.Spec
	flag := func(pod core.PodTemplateSpec, name string) string {
		command := pod.Spec.Containers[0].Command
		return command[slices.Index(command, name)+1]
	}
	hasSecret := func(pod core.PodTemplateSpec) bool {
		return slices.ContainsFunc(pod.Spec.Containers[0].Env, func(v core.EnvVar) bool {
			ref := v.ValueFrom.SecretKeyRef
			return v.Name == "MUSTER_SECRET" && ref.Name == m.secret.Name && m.secret.StringData[ref.Key] != ""
		})
	}
	selectsOnly := func(selector map[string]string, pod, other core.PodTemplateSpec) bool {
		s := labels.SelectorFromSet(selector)
		return s.Matches(labels.Set(pod.Labels)) && !s.Matches(labels.Set(other.Labels))
	}
	grace, err := time.ParseDuration(flag(worker, "--grace"))
	if err != nil {
		t.Fatal(err)
	}
	leavesSoon := func(taint string) bool {
		return slices.ContainsFunc(root.Spec.Tolerations, func(t core.Toleration) bool {
			return t.Key == taint && t.Operator == core.TolerationOpExists && t.Effect == core.TaintEffectNoExecute && *t.TolerationSeconds <= 60
		})
	}
	port := service.Ports[0].Port
	avoided := root.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector

	for claim, holds := range map[string]bool{
		"there is one root at a time":          *m.root.Spec.Replicas == 1 && m.root.Spec.Strategy.Type == apps.RecreateDeploymentStrategyType,
		"the Deployment selects the root":      selectsOnly(m.root.Spec.Selector.MatchLabels, root, worker),
		"the Service selects the root":         selectsOnly(service.Selector, root, worker),
		"the root avoids the workers' nodes":   selectsOnly(avoided.MatchLabels, worker, root),
		"the root listens on the Service port": flag(root, "--listen") == fmt.Sprint("0.0.0.0:", port),
		"the root soon leaves a dead node":     leavesSoon(core.TaintNodeUnreachable) && leavesSoon(core.TaintNodeNotReady),
		"workers dial the Service":             flag(worker, "--addr") == fmt.Sprint(m.service.Name, ":", port),
		"all give one --nodes":                 flag(root, "--nodes") == flag(worker, "--nodes"),
		"MAX workers run":                      strings.HasSuffix(flag(root, "--nodes"), fmt.Sprint(":", *m.job.Spec.Parallelism)),
		"workers have no number":               m.job.Spec.CompletionMode == nil && m.job.Spec.Completions == nil,
		"the failure policy is allowed":        m.job.Spec.PodFailurePolicy != nil && worker.Spec.RestartPolicy == core.RestartPolicyNever,
		"a pod outlasts --grace":               time.Duration(*worker.Spec.TerminationGracePeriodSeconds)*time.Second > grace,
		"all have the secret":                  hasSecret(root) && hasSecret(worker),
	} {
		if !holds {
			t.Errorf("not true: %s", claim)
		}
	}
}
