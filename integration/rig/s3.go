package rig

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
)

// The fixed settings of the shared S3 server, which wants path-style addressing.
const (
	S3AccessKey = "headroom"
	S3SecretKey = "headroom-secret"
	S3Region    = "us-east-1"

	s3Bucket = "headroom"
)

// Bucket is a place on the shared S3 server that one test has to itself.
type Bucket struct {
	Endpoint string // http://host:port
	Name     string
	Prefix   string // fresh, without slashes
	URL      string // s3://Name/Prefix
}

// S3 returns a fresh prefix in the shared bucket. Workers and scripts of the rig
// have [Bucket.Env] already.
func S3(t T) Bucket {
	t.Helper()
	endpoint, prefix := sharedServers(t).S3, Name("test")
	if endpoint == "" {
		t.Fatalf("S3 is not among the shared servers")
	}
	return Bucket{Endpoint: endpoint, Name: s3Bucket, Prefix: prefix, URL: "s3://" + s3Bucket + "/" + prefix}
}

// Env returns the variables that point an AWS SDK at this server and nowhere else.
func (b Bucket) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + b.Endpoint,
		"AWS_ACCESS_KEY_ID=" + S3AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + S3SecretKey,
		"AWS_REGION=" + S3Region,
		"AWS_DEFAULT_REGION=" + S3Region,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// startSeaweed starts SeaweedFS with one bucket, and returns its S3 endpoint.
func startSeaweed(t T) string {
	t.Helper()
	dir := TempDir(t)
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-filer", "-s3",
		"-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024",
		"-volume.max=100", "-volume.minFreeSpace=500MiB", "-s3.port.iceberg=0",
		"-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	urls := map[string]string{}
	for _, service := range []string{"master", "volume", "filer", "s3"} {
		port := FreePort(t)
		urls[service] = "http://" + loopback(port)
		args = append(args, fmt.Sprintf("-%s.port=%d", service, port), fmt.Sprintf("-%s.port.grpc=%d", service, FreePort(t)))
	}
	cmd := exec.Command(installed(t, "seaweedfs", "bin/weed"), args...)
	cmd.Dir = dir
	cmd.Env = append(Bucket{Endpoint: urls["s3"]}.Env(), "HOME="+dir)
	p := startProcess(t, "SeaweedFS", filepath.Join(dir, "log"), cmd)
	t.Cleanup(p.Kill)

	succeeds := func(method, url, body string) bool {
		request, err := http.NewRequest(method, url, strings.NewReader(body))
		Check(t, err)
		status, _, err := roundTrip(request)
		return err == nil && status < http.StatusBadRequest
	}
	// A bucket is a directory of the filer, and the first object allocates its volumes.
	p.await(t, "store an object", func() bool {
		return succeeds(http.MethodPut, urls["filer"]+"/buckets/"+s3Bucket+"/ready", "ready")
	})
	p.await(t, "serve S3", func() bool { return succeeds(http.MethodGet, urls["s3"]+"/status", "") })
	return urls["s3"]
}
