package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/flowsieve/flowsieve/internal/output/page"
	"github.com/flowsieve/flowsieve/internal/output/report"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// maxOverviewSequences leaves room for the rest of the overview.
const maxOverviewSequences = 2

func newSequenceBlock(stored *store.Sequence, titleURL string) page.Block {
	return report.NewSequenceBlock(&stored.Sequence, titleURL, "/incidents/")
}

func formatSequencePath(id string) string { return "/sequences/" + url.PathEscape(id) }

// addActiveSequences adds the most severe sequences that are not closed.
func (c *Console) addActiveSequences(ctx context.Context, content *overviewPage) error {
	sequences, err := c.Service.ListSequences(ctx, maxOverviewSequences+1)
	for i := range sequences {
		switch {
		case sequences[i].Status == store.StatusClosed:
		case i == maxOverviewSequences:
			content.HasMoreSequences = true
		default:
			content.SequenceBlocks = append(content.SequenceBlocks, newSequenceBlock(&sequences[i], formatSequencePath(sequences[i].ID)))
		}
	}
	return err
}

func (c *Console) addSequence(ctx context.Context, content *incidentPage) error {
	found, err := c.Service.GetSequence(ctx, content.Sequence)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	content.SequenceBlock = newSequenceBlock(found, formatSequencePath(found.ID))
	return nil
}

type sequenceList struct {
	Sequences []store.Sequence
	// IsTruncated is set if there are more sequences.
	IsTruncated bool
}

func (c *Console) buildSequenceListView(r *http.Request, _ *Health) (view, error) {
	sequences, err := c.Service.ListSequences(r.Context(), pageSize+1)
	content := sequenceList{Sequences: sequences[:min(len(sequences), pageSize)], IsTruncated: len(sequences) > pageSize}
	return view{Template: "sequences", Section: "sequences", Title: "Attack sequences", Content: content}, err
}

type sequencePage struct {
	*store.Sequence
	Block   page.Block
	Entries []incidentEntry
}

func (c *Console) buildSequenceView(r *http.Request, _ *Health) (view, error) {
	found, err := c.Service.GetSequence(r.Context(), r.PathValue("id"))
	if err != nil {
		return view{}, err
	}
	content := sequencePage{found, newSequenceBlock(found, ""), newIncidentEntries(store.Page{Incidents: found.Incidents})}
	return view{Template: "sequence", Section: "sequences", Title: found.Title, Content: content}, nil
}

// serveSequence redirects the link of a sequence that was merged or emptied to the incident that gave it its ID.
func (c *Console) serveSequence(w http.ResponseWriter, r *http.Request) error {
	err := c.writePage(w, r, c.buildSequenceView)
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	http.Redirect(w, r, "/incidents/"+url.PathEscape(r.PathValue("id")), http.StatusSeeOther)
	return nil
}
