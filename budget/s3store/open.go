package s3store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/celery-headroom/headroom/budget/internal/blob"
)

var (
	bucketName  = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
	endpointURL = regexp.MustCompile(`^https?://[^@\s/]+(/[^@\s]*)?$`)
)

// New returns the store under prefix, which may be empty, in an existing bucket.
func New(client Client, bucket, prefix string) (*Store, error) {
	if sdk, isSDK := client.(*s3.Client); client == nil || isSDK && sdk == nil {
		return nil, errors.New("s3store: the client is nil")
	}
	s, err := locate(bucket, prefix)
	if err != nil {
		return nil, fmt.Errorf("s3store: %w", err)
	}
	s.client = client
	return s, nil
}

func locate(bucket, prefix string) (*Store, error) {
	if !bucketName.MatchString(bucket) {
		return nil, errors.New("the bucket must be a plain name, as in s3://bucket/prefix, with no credentials or port")
	}
	parts := strings.FieldsFunc(prefix, func(r rune) bool { return r == '/' })
	if slices.Contains(parts, ".") || slices.Contains(parts, "..") {
		return nil, errors.New("the prefix must not have . or .. as a part")
	}
	return &Store{bucket: bucket, prefix: strings.Join(append(parts, ""), "/")}, nil
}

// Open returns the store at the URL that the plug-in takes, s3://bucket/prefix.
// Credentials, region and endpoint come from the AWS SDK's usual sources; the
// URL's parameters region and endpoint_url come first. It connects on first use.
func Open(ctx context.Context, url string) (*Store, error) {
	rest, err := blob.CutScheme(url, "s3")
	if err != nil {
		return nil, err
	}
	s, params, err := parse(rest)
	if err != nil {
		return nil, fmt.Errorf("bad store URL: %w", err)
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(params.Get("region")))
	if err != nil {
		return nil, s.wrap(err)
	}
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		if endpoint := params.Get("endpoint_url"); endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		// As boto3 does, since a server of one's own seldom has a name for each bucket.
		if o.UsePathStyle = o.BaseEndpoint != nil; o.UsePathStyle && o.Region == "" {
			o.Region = "us-east-1"
		}
		o.DisableLogOutputChecksumValidationSkipped = true
	})
	if client.Options().Region == "" {
		return nil, s.wrap(errors.New("no region is set: add ?region=... to the URL, or set AWS_REGION"))
	}
	s.client = client
	return s, nil
}

func parse(rest string) (*Store, url.Values, error) {
	path, query, _ := strings.Cut(rest, "?")
	bucket, prefix, _ := strings.Cut(path, "/")
	s, err := locate(bucket, blob.Unescape(prefix))
	if err != nil {
		return nil, nil, err
	}
	if strings.Contains(rest, "#") {
		return nil, nil, errors.New("write # as %23")
	}
	params, err := url.ParseQuery(query)
	known := err == nil
	for name, values := range params {
		known = known && len(values) == 1 && (name == "region" || name == "endpoint_url")
	}
	if !known {
		return nil, nil, errors.New("s3:// takes only the parameters region and endpoint_url, once each")
	}
	if endpoint := params.Get("endpoint_url"); endpoint != "" && !endpointURL.MatchString(endpoint) {
		return nil, nil, errors.New("endpoint_url must be http://host or https://host, with no credentials")
	}
	return s, params, nil
}

// Location names the store as the plug-in does.
func (s *Store) Location() string { return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix, "/") }
