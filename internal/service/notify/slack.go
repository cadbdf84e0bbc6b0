package notify

import (
	"encoding/json"
	"strings"
	"time"
)

const (
	slackHost = "hooks.slack.com"
	// slackMinInterval is Slack's rate limit for a webhook.
	slackMinInterval = time.Second

	// Slack's maximum text lengths, in characters.
	slackHeaderLimit  = 150
	slackSectionLimit = 3000
	slackFieldLimit   = 2000
)

type slackMessage struct {
	// Text is the fallback for push notifications and for services without block support.
	Text   string       `json:"text"`
	Markup bool         `json:"mrkdwn"`
	Blocks []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type     string      `json:"type"`
	Text     slackText   `json:"text,omitzero"`
	Fields   []slackText `json:"fields,omitempty"`
	Elements []slackText `json:"elements,omitempty"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Emoji is valid only in plain_text.
	Emoji *bool `json:"emoji,omitempty"`
}

// slackEscaper escapes mentions and links. Mattermost and Discord accept Slack's format and
// treat a bare @ as a mention, so a word joiner is inserted after it.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u2060")

// newPlainText returns a plain_text object, truncated to limit characters.
func newPlainText(text string, limit int) slackText {
	if runes := []rune(text); len(runes) > limit {
		text = string(runes[:limit-1]) + "…"
	}
	return slackText{Type: "plain_text", Text: text, Emoji: new(false)}
}

func encodeSlack(event *Event, _ Options) ([]byte, error) {
	description := buildContent(event)
	message := slackMessage{
		Text:   slackEscaper.Replace(newPlainText(description.title+". "+description.summary, slackSectionLimit).Text),
		Blocks: []slackBlock{{Type: "header", Text: newPlainText(description.title, slackHeaderLimit)}},
	}
	if description.summary != "" { // Slack rejects an empty text
		message.Blocks = append(message.Blocks, slackBlock{Type: "section", Text: newPlainText(description.summary, slackSectionLimit)})
	}
	var fields, footer []slackText
	for _, item := range description.facts {
		fields = append(fields, newPlainText(item.name+"\n"+item.value, slackFieldLimit))
	}
	if len(fields) > 0 {
		message.Blocks = append(message.Blocks, slackBlock{Type: "section", Fields: fields})
	}
	if event.URL != "" {
		footer = append(footer, slackText{Type: "mrkdwn", Text: "<" + slackEscaper.Replace(event.URL) + "|" + linkLabel + ">"})
	}
	if description.footer != "" {
		footer = append(footer, newPlainText(description.footer, slackFieldLimit))
	}
	if len(footer) > 0 {
		message.Blocks = append(message.Blocks, slackBlock{Type: "context", Elements: footer})
	}
	return json.Marshal(message)
}
