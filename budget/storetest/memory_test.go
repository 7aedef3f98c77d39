package storetest_test

import (
	"testing"

	"github.com/celery-headroom/headroom/budget/storetest"
)

func TestMemory(t *testing.T) { storetest.Run(t, new(storetest.Memory)) }
