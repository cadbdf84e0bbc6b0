package live

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// UpdateUsers calls apply, which changes users, in a transaction.
func (s *Service) UpdateUsers(ctx context.Context, apply func(*store.Tx) error) error {
	return s.store.Update(ctx, apply)
}
