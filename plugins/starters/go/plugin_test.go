package main

import (
	"testing"

	"operon.dev/sdk/operontest"
)

func example(t *testing.T) operontest.Case {
	return operontest.New(t, plugin, Spec{Image: "nginx:1.27", Replicas: 2})
}

func TestTheSpecReachesTheDeployment(t *testing.T) {
	example(t).Render().Child("deployment").AssertHas(`{
		"spec": {"replicas": 2, "template": {"spec": {"containers": [{"name": "app", "image": "nginx:1.27"}]}}}
	}`)
}

func TestItIsAsReadyAsItsDeployment(t *testing.T) {
	example(t).Observe("deployment", operontest.MidRollout).Assess().AssertProgressing("WaitingForReplicas")
	example(t).Observe("deployment", operontest.Failed).Assess().AssertFailed("ProgressDeadlineExceeded")
	example(t).Observe("deployment", operontest.Ready).Assess().AssertReady()
}
