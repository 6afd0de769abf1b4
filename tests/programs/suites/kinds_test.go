// One test for each verdict, for `go test -c`.
package kinds

import (
	"testing"
	"time"
)

func workWithin(t *testing.T, limit time.Duration) {
	done := make(chan struct{})
	go func() {
		time.Sleep(60 * time.Millisecond)
		time.Sleep(60 * time.Millisecond)
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(limit):
		t.Fatal("the work took too long")
	}
}

func TestFlaky(t *testing.T) { workWithin(t, 300*time.Millisecond) }

func TestPatient(t *testing.T) { workWithin(t, time.Minute) }

func TestBroken(t *testing.T) { t.Error("always") }

func TestSkipped(t *testing.T) { t.Skip("for good") }
