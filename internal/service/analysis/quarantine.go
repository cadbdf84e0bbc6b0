package analysis

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// Quarantine removes a corrupt block, so that the work that failed on it can be
// repeated. It recovers the block's flows from their other copy, if there is one.
func (a *Analyzer) Quarantine(ctx context.Context, corrupt *store.CorruptError) error {
	var description string
	err := a.options.Update(ctx, func(tx *store.Tx) error {
		isDigested, err := a.hasIntactDigest(ctx, tx, corrupt.Block)
		if err != nil {
			return err
		}
		consequence := "analysis continues without it"
		losesFlows := false
		switch {
		case isDigested:
			consequence = "its flows remain in the hour's digest"
		case corrupt.IsProvisional:
			consequence = "it is rebuilt from the hour's records"
		case corrupt.Kind == store.RecordsBlock, corrupt.Kind == store.DigestBlock:
			consequence = "its flows are lost, so scan the logs of that hour"
			losesFlows = true
		}
		description = tx.Quarantine(corrupt, consequence, losesFlows, a.options.Now())
		if isDigested {
			tx.FinalizeDigest(corrupt.Window)
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.options.Log.Error("corrupt block in the store", "detail", description)
	a.DiscardCache()
	return nil
}

// hasIntactDigest reports whether block holds records that a readable digest covers.
func (a *Analyzer) hasIntactDigest(ctx context.Context, tx *store.Tx, block store.Block) (bool, error) {
	if block.Kind != store.RecordsBlock {
		return false, nil
	}
	hours, err := tx.ListHours(ctx)
	index := SearchHours(hours, block.Window)
	if err != nil || index == len(hours) || block.ID > hours[index].LastDigestedID {
		return false, err
	}
	_, err = archive{tx.Reader, a.archive.names}.loadCompleteDigest(ctx, block.Window)
	return err == nil, nil
}
