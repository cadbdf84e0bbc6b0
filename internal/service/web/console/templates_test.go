package console

import (
	"testing"

	"github.com/jba/templatecheck"
)

// typedLayoutData is layoutData with a static type for Content.
type typedLayoutData[T any] struct {
	layoutData
	Content T
}

// The compiler does not check the Go names in templates, and rendering checks only the branches that it takes.
func TestTemplatesReferenceExistingFields(t *testing.T) {
	dataByPage := map[string]any{
		"explore":      typedLayoutData[explorePage]{},
		"exposure":     typedLayoutData[exposurePage]{},
		"map":          typedLayoutData[mapPage]{},
		"contain":      typedLayoutData[containPage]{},
		"host":         typedLayoutData[hostPage]{},
		"incident":     typedLayoutData[incidentPage]{},
		"incidents":    typedLayoutData[incidentList]{},
		"audit":        typedLayoutData[auditPage]{},
		"users":        typedLayoutData[usersPage]{},
		"sequence":     typedLayoutData[sequencePage]{},
		"sequences":    typedLayoutData[sequenceList]{},
		"inputs":       layoutData{},
		"model":        typedLayoutData[modelPage]{},
		"notice":       messagePage{},
		"overview":     typedLayoutData[overviewPage]{},
		"indicators":   typedLayoutData[signaturesPage]{},
		"rules":        typedLayoutData[signaturesPage]{},
		"suppressions": typedLayoutData[suppressionsPage]{},
	}
	for name, templates := range loadTemplates() {
		data, isFound := dataByPage[name]
		if !isFound {
			t.Errorf("template %q has no entry in dataByPage", name)
			continue
		}
		err := templatecheck.CheckHTML(templates.Lookup("page"), data)
		if err != nil {
			t.Errorf("template %q: %v", name, err)
		}
	}
}
