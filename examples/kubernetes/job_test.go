// Package kubernetes checks the manifests against the real API types. It is a module
// of its own, so that muster's users do not depend on them.
package kubernetes

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

type manifest struct {
	secret  *core.Secret
	service *core.Service
	job     *batch.Job
	root    *apps.Deployment
}

// decode refuses unknown and repeated fields, as the API server's strict mode does.
func decode(text string) (m manifest, err error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(core.AddToScheme(scheme), batch.AddToScheme(scheme), apps.AddToScheme(scheme)); err != nil {
		return m, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(text, "\n---\n") {
		object, kind, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			return m, err
		}
		switch object := object.(type) {
		case *core.Secret:
			m.secret = object
		case *core.Service:
			m.service = object
		case *batch.Job:
			m.job = object
		case *apps.Deployment:
			m.root = object
		default:
			return m, fmt.Errorf("unexpected %v", kind)
		}
	}
	if m.secret == nil || m.service == nil || m.job == nil {
		return m, errors.New("want a Secret, a Service and a Job")
	}
	return m, nil
}

func example(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestObjectsFitTogether(t *testing.T) {
	m, err := decode(example(t, "job.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	job, pod, service := m.job.Spec, m.job.Spec.Template, m.service.Spec
	env := map[string]core.EnvVar{}
	for _, v := range pod.Spec.Containers[0].Env {
		env[v.Name] = v
	}
	root := fmt.Sprintf("%s-0.%s:%d", m.job.Name, m.service.Name, service.Ports[0].Port)
	secret := env["MUSTER_SECRET"].ValueFrom.SecretKeyRef

	for claim, holds := range map[string]bool{
		"pods get an index":                *job.CompletionMode == batch.IndexedCompletion,
		"all ranks run at once":            *job.Parallelism == *job.Completions,
		"a rank has one pod at a time":     job.PodReplacementPolicy != nil && *job.PodReplacementPolicy == batch.Failed,
		"MUSTER_SIZE counts the pods":      env["MUSTER_SIZE"].Value == fmt.Sprint(*job.Completions),
		"MUSTER_ADDR is pod 0":             env["MUSTER_ADDR"].Value == root,
		"MUSTER_SECRET is in the Secret":   secret.Name == m.secret.Name && m.secret.StringData[secret.Key] != "",
		"the Service is headless":          service.ClusterIP == core.ClusterIPNone,
		"names resolve before readiness":   service.PublishNotReadyAddresses,
		"pods are named under the Service": pod.Spec.Subdomain == m.service.Name,
		"the Service selects the pods":     len(service.Selector) > 0 && labels.SelectorFromSet(service.Selector).Matches(labels.Set(pod.Labels)),
	} {
		if !holds {
			t.Errorf("not true: %s", claim)
		}
	}
}

func TestDecodingIsStrict(t *testing.T) {
	for _, typo := range []string{"subDomain: app", "subdomain: app\n      subdomain: app"} {
		if _, err := decode(strings.Replace(example(t, "job.yaml"), "subdomain: app", typo, 1)); !runtime.IsStrictDecodingError(err) {
			t.Errorf("%q: got %v, want a strict decoding error", typo, err)
		}
	}
}
