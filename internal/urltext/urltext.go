// Package urltext holds what the AMQP and the Redis URL parsers do alike.
package urltext

import (
	"net/url"
	"regexp"
	"strings"
)

// SplitList cuts a list of URLs at each match of separator, whose first group
// is the start of the next URL. It drops the space around each URL.
func SplitList(text string, separator *regexp.Regexp) []string {
	text = strings.Trim(text, "; \t\r\n\ufeff")
	var urls []string
	start := 0
	for _, match := range separator.FindAllStringSubmatchIndex(text, -1) {
		urls = append(urls, strings.TrimSpace(text[start:match[0]]))
		start = match[2]
	}
	return append(urls, strings.TrimSpace(text[start:]))
}

var escape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// Unescape leaves a stray percent sign as it is, as Python does.
func Unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(code string) string {
		plain, _ := url.PathUnescape(code) // the pattern admits only valid codes
		return plain
	})
}
