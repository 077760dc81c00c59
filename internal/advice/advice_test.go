package advice

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestKindsSurviveWrappingAndIgnoreText(t *testing.T) {
	err := fmt.Errorf("a; b: %w", Damagedf("short: %w", io.EOF))
	if err.Error() != "a; b: short: EOF" || !errors.Is(err, ErrDamaged) || !errors.Is(err, io.EOF) || errors.Is(err, ErrAdvised) {
		t.Errorf("%v has the wrong kinds", err)
	}
	if err := Errorf("corrupt.so is busy; wait"); !errors.Is(err, ErrAdvised) || errors.Is(err, ErrDamaged) {
		t.Errorf("%v has the wrong kinds", err)
	}
}
