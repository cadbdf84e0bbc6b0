package console

import (
	"net/http"
	"slices"

	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/matching"
)

type signaturesPage struct {
	Kind  finding.Kind
	Files []matching.File
	// Name and Text are the editor's initial values. Name is empty for a new file.
	Name, Text string
}

func (c *Console) buildIndicatorsView(r *http.Request, _ *Health) (view, error) {
	page := c.buildSignaturesPage(r, finding.Indicator)
	return view{Template: "indicators", Section: "indicators", Title: "Indicators", Content: page}, nil
}

func (c *Console) buildRulesView(r *http.Request, _ *Health) (view, error) {
	page := c.buildSignaturesPage(r, finding.Rule)
	if r.URL.Query().Has("examples") {
		page.Text = rule.Examples
	}
	return view{Template: "rules", Section: "rules", Title: "Rules", Content: page}, nil
}

// buildSignaturesPage loads the saved file that the parameter "edit" names into the editor.
func (c *Console) buildSignaturesPage(r *http.Request, kind finding.Kind) signaturesPage {
	page := signaturesPage{Kind: kind, Files: c.Service.ListSignatureFiles(kind), Name: r.URL.Query().Get("edit")}
	index := slices.IndexFunc(page.Files, func(file matching.File) bool { return file.IsEditable && file.Name == page.Name })
	if index < 0 {
		page.Name = ""
		return page
	}
	page.Text = string(page.Files[index].Text)
	return page
}
