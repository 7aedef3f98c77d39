package s3store

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/celery-headroom/headroom/budget/internal/blob"
)

// A listing is not a snapshot, but it is sorted. These names sort in the order
// in which a writer must see them: a sweep deletes a copy before its mark.
const (
	leasePrefix = "alive-until-"
	markPrefix  = "condemned-"
	dataPrefix  = "data-"
)

// folder lists the objects of one key.
type folder struct {
	key       string
	leases    []int64
	condemned []string
	copies    []dataCopy
}

type dataCopy struct {
	id   string
	size int64
}

func (f *folder) add(name string, size int64) {
	if until, ok := blob.ParseTimeName(leasePrefix, name); ok {
		f.leases = append(f.leases, until)
	} else if id, ok := blob.CutID(name, markPrefix); ok {
		f.condemned = append(f.condemned, id)
	} else if id, ok := blob.CutID(name, dataPrefix); ok {
		f.copies = append(f.copies, dataCopy{id, size})
	}
}

// life returns the end of the latest lease, or -1.
func (f *folder) life() int64 {
	if len(f.leases) == 0 {
		return -1
	}
	return slices.Max(f.leases)
}

func (f *folder) hasSafeCopy(size int64) bool {
	return slices.ContainsFunc(f.copies, func(c dataCopy) bool {
		return c.size == size && !slices.Contains(f.condemned, c.id)
	})
}

// fullest passes over a copy that was cut short.
func (f *folder) fullest() dataCopy {
	return slices.MaxFunc(f.copies, func(a, b dataCopy) int { return cmp.Compare(a.size, b.size) })
}

func (s *Store) look(ctx context.Context, key string) (folder, error) {
	found := folder{key: key}
	err := s.walk(ctx, key+"/", func(f folder) { found = f })
	return found, err
}

// walk visits each key's folder whose path in the store starts with under.
func (s *Store) walk(ctx context.Context, under string, visit func(folder)) error {
	var current folder
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: aws.String(s.prefix + under)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			path, inside := strings.CutPrefix(aws.ToString(object.Key), s.prefix)
			key, name, _ := strings.Cut(path, "/")
			if !inside || !blob.IsKey(key) {
				continue
			}
			if key != current.key {
				if current.key != "" {
					visit(current)
				}
				current = folder{key: key}
			}
			current.add(name, aws.ToInt64(object.Size))
		}
	}
	if current.key != "" {
		visit(current)
	}
	return nil
}
