package notify

import (
	"encoding/json"
	"strings"
	"time"
)

const (
	// teamsMinInterval is Teams' limit of four requests a second.
	teamsMinInterval = time.Second / 4
	// These limits keep a message below Teams' 28 KB, even if JSON escapes every byte with six.
	teamsSummaryBytes = 1200
	teamsFieldBytes   = 250
)

// teamsMessage is the body that the Workflows trigger "When a Teams webhook request is received" takes.
type teamsMessage struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string       `json:"contentType"`
	Content     adaptiveCard `json:"content"`
}

type adaptiveCard struct {
	Schema  string          `json:"$schema"`
	Type    string          `json:"type"`
	Version string          `json:"version"`
	Body    []richTextBlock `json:"body"`
	Actions []cardAction    `json:"actions,omitempty"`
}

// richTextBlock is used for all text, because TextBlock and FactSet render Markdown.
type richTextBlock struct {
	Type    string    `json:"type"`
	Inlines []textRun `json:"inlines"`
}

type textRun struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Weight string `json:"weight,omitempty"`
}

type cardAction struct {
	Type  string `json:"type"`
	Title string `json:"title"`
	URL   string `json:"url"`
}

// addParagraph appends boldText followed by text, omitting either if it is empty.
func (c *adaptiveCard) addParagraph(boldText, text string, limit int) {
	block := richTextBlock{Type: "RichTextBlock"}
	for _, run := range []textRun{{"TextRun", boldText, "Bolder"}, {"TextRun", text, ""}} {
		if run.Text != "" {
			// A word joiner disables the {{DATE()}} and {{TIME()}} functions.
			run.Text = truncateBytes(strings.ReplaceAll(run.Text, "{", "{\u2060"), limit)
			block.Inlines = append(block.Inlines, run)
		}
	}
	if len(block.Inlines) > 0 {
		c.Body = append(c.Body, block)
	}
}

func encodeTeams(event *Event, _ Options) ([]byte, error) {
	description := buildContent(event)
	card := adaptiveCard{Schema: "http://adaptivecards.io/schemas/adaptive-card.json", Type: "AdaptiveCard", Version: "1.2"}
	card.addParagraph(description.title, "", teamsFieldBytes)
	card.addParagraph("", description.summary, teamsSummaryBytes)
	for _, item := range description.facts {
		card.addParagraph(item.name+": ", item.value, teamsFieldBytes)
	}
	card.addParagraph("", description.footer, teamsFieldBytes)
	if event.URL != "" {
		card.Actions = []cardAction{{"Action.OpenUrl", linkLabel, event.URL}}
	}
	return json.Marshal(teamsMessage{"message", []teamsAttachment{{"application/vnd.microsoft.card.adaptive", card}}})
}
