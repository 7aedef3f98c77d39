// Package screen makes text and JSON that are safe to show: whatever brokers,
// workers and files hold, no control code and no password gets through.
package screen

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Line returns text with its control codes, line breaks, invisible characters
// and invalid bytes spelled out, as \x1b or \u202e.
func Line(text string) string { return escape(text, "") }

// Block is Line that keeps line feeds and tabs.
func Block(text string) string { return escape(text, "\n\t") }

func escape(text, kept string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || !unicode.IsGraphic(r) && !strings.ContainsRune(kept, r) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

var (
	// A password that was not escaped may hold anything, so it runs to the last @.
	credentials   = regexp.MustCompile(`(://[^:/\s]*:)\S*@`)
	nextURL       = regexp.MustCompile(`;[A-Za-z][A-Za-z0-9+]*://`)
	queryPassword = regexp.MustCompile(`(?i)([?&][a-z_]*(password|secret|token)[a-z_]*=)[^&\s"']+`)
)

// Redact hides the passwords of the URLs in text.
func Redact(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	var out strings.Builder
	start := 0
	for _, next := range append(nextURL.FindAllStringIndex(text, -1), []int{len(text)}) {
		out.WriteString(credentials.ReplaceAllString(text[start:next[0]], "${1}***@"))
		start = next[0]
	}
	return queryPassword.ReplaceAllString(out.String(), "${1}***")
}

// Fit returns Line(text) in exactly so many terminal columns.
func Fit(text string, columns int) string {
	text = Line(text)
	if Columns(text) > columns {
		used := 0
		for i, r := range text {
			if used += runeColumns(r); used >= columns {
				text = text[:i] + "…"
				break
			}
		}
	}
	return text + strings.Repeat(" ", max(0, columns-Columns(text)))
}

// Columns returns the width of text on a terminal.
func Columns(text string) (n int) {
	for _, r := range text {
		n += runeColumns(r)
	}
	return n
}

func runeColumns(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

// Wrap breaks Line(text) at spaces into lines of so many columns, and indents
// all but the first.
func Wrap(text string, columns int, indent string) string {
	var out strings.Builder
	used := 0
	for i, word := range strings.Split(Line(text), " ") {
		switch {
		case i == 0:
		case used+1+Columns(word) > columns:
			out.WriteString("\n" + indent)
			used = 0
		default:
			out.WriteByte(' ')
			used++
		}
		out.WriteString(word)
		used += Columns(word)
	}
	return out.String()
}

// Number writes n with commas.
func Number[N int | int64](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Count writes "1 task" or "1,200 tasks".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}
