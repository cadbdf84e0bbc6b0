package incidents

import (
	"context"
	"errors"
	"fmt"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// checkAssignee returns [store.ErrInvalid] unless name is empty or a user who can triage.
func checkAssignee(ctx context.Context, tx *store.Tx, name string) error {
	if name == "" || name == store.BuiltinAdmin().Name {
		return nil
	}
	user, err := tx.GetUserByName(ctx, name)
	if errors.Is(err, store.ErrNotFound) || err == nil && !user.Role.Includes(store.RoleAnalyst) {
		return fmt.Errorf("%w: assignee %.70q is not an analyst or an administrator", store.ErrInvalid, name)
	}
	return err
}
