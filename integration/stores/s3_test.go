package stores_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/celery-headroom/headroom/budget/s3store"
	"github.com/celery-headroom/headroom/integration/rig"
)

// place reaches behind the back of an S3 store.
type place struct {
	*testing.T
	bucket rig.Bucket
	client *s3.Client
	store  *s3store.Store
}

func newPlace(t *testing.T) place {
	p := place{T: t, bucket: rig.S3(t)}
	p.client = s3.New(s3.Options{
		BaseEndpoint: &p.bucket.Endpoint, UsePathStyle: true, Region: rig.S3Region,
		Credentials: credentials.NewStaticCredentialsProvider(rig.S3AccessKey, rig.S3SecretKey, ""),
	})
	var err error
	p.store, err = s3store.New(p.client, p.bucket.Name, p.bucket.Prefix)
	rig.Check(t, err)
	return p
}

// create and list take names from the end of the prefix, before its slash.
func (p place) create(name string) {
	_, err := p.client.PutObject(p.Context(), &s3.PutObjectInput{Bucket: &p.bucket.Name, Key: aws.String(p.bucket.Prefix + name), Body: strings.NewReader("x")})
	rig.Check(p, err)
}

func (p place) list() (names []string) {
	page, err := p.client.ListObjectsV2(p.Context(), &s3.ListObjectsV2Input{Bucket: &p.bucket.Name, Prefix: &p.bucket.Prefix})
	rig.Check(p, err)
	for _, object := range page.Contents {
		names = append(names, strings.TrimPrefix(*object.Key, p.bucket.Prefix))
	}
	slices.Sort(names)
	return names
}

func TestS3SweepDeletesOnlyWhatIsOurs(t *testing.T) {
	t.Parallel()
	p, data := newPlace(t), "/data-"+strings.Repeat("0", 32)
	kept := []string{
		"/notes.txt", "/" + key("a"), "/" + key("x") + "/data-mine", "/" + key("x") + "/sub" + data,
		"/nested/" + key("x") + data, "-other/" + key("x") + data, "/" + strings.ToUpper(key("x")) + data,
	}
	for _, name := range kept {
		p.create(name)
	}
	rig.Check(t, p.store.Put(t.Context(), key("x"), []byte("x"), time.Now().Add(-time.Hour)))
	swept, err := p.store.Sweep(t.Context())
	if slices.Sort(kept); err != nil || swept.Blobs != 1 || !slices.Equal(p.list(), kept) {
		t.Errorf("swept %+v, %v, and left %q", swept, err, p.list())
	}
}

func TestPythonDoesNotRelyOnACondemnedCopy(t *testing.T) {
	t.Parallel()
	eachPeer(t, func(t *testing.T, python *peer) {
		p, id := newPlace(t), strings.Repeat("0", 32)
		p.create("/" + key("x") + "/data-" + id)
		p.create("/" + key("x") + "/condemned-" + id)
		c := command{Op: "renew", URL: s3URL(p.bucket), Key: key("x"), Text: "x", Until: time.Now().Unix()}
		python.fails(t, c, "BlobMissingError")
		for c.Op = "put"; c.Until < time.Now().Add(3*time.Hour).Unix(); c.Until += 3600 {
			python.do(t, c)
		}
		if all := strings.Join(p.list(), "\n"); strings.Count(all, "/data-") != 2 || strings.Count(all, "/alive-until-") != 1 {
			t.Errorf("want a second copy and one lease, got:\n%s", all)
		}
	})
}
