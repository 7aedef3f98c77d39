package redisurl

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/celery-headroom/headroom/internal/urltext"
)

// schemes gives each scheme's default port. Sockets have none.
var schemes = map[string]string{
	"redis": "6379", "rediss": "6379", "sentinel": "26379", "redis+socket": "", "socket": "",
}

var (
	// Only a semicolon before a scheme separates URLs, so a password may hold one.
	separator = regexp.MustCompile(`;[\s;]*([A-Za-z][A-Za-z+]*://)`)

	errUnescaped = errors.New("it cannot be read, and has an @ after the host: in a password, write / ? # as %2F %3F %23")
)

// parts are the pieces of one URL. net/url does not serve here: it refuses
// passwords that Celery accepts, and quotes them in its errors.
type parts struct {
	scheme             string
	username, password string
	host, path         string
	query              [][2]string // name and value
	// suspect means that what looks like the host, path or query may be the
	// rest of a password, so no message may quote it.
	suspect bool
}

func splitList(rawURL string) []string { return urltext.SplitList(rawURL, separator) }

func split(rawURL string) (parts, error) {
	if !IsRedis(rawURL) {
		return parts{}, errors.New("it must start with redis://, rediss://, redis+socket:// or sentinel://")
	}
	if strings.ContainsFunc(rawURL, unicode.IsControl) {
		return parts{}, errors.New("it holds a line break or another control character")
	}
	scheme, authority, _ := strings.Cut(rawURL, "://")
	var tail string
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority, tail = authority[:end], authority[end:]
	}
	p := parts{scheme: strings.ToLower(scheme), host: authority, suspect: strings.Contains(tail, "@")}
	if strings.Contains(tail, "#") {
		return p, errors.New("it holds a #: write it as %23")
	}
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		username, password, _ := strings.Cut(authority[:at], ":")
		p.username, p.password, p.host = urltext.Unescape(username), urltext.Unescape(password), authority[at+1:]
	}
	path, query, _ := strings.Cut(tail, "?")
	p.path = urltext.Unescape(path)
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); value != "" {
			p.query = append(p.query, [2]string{urltext.Unescape(name), urltext.Unescape(strings.ReplaceAll(value, "+", " "))})
		} else if name == pair && name != "" {
			return p, errors.New("a parameter lacks its =value")
		}
	}
	return p, nil
}

func (p parts) isSocket() bool { return schemes[p.scheme] == "" }

func (p parts) address() (string, error) {
	if p.isSocket() {
		if p.host != "" || len(p.path) < 2 {
			return "", fmt.Errorf("a socket needs an absolute path, as in %s:///run/redis.sock", p.scheme)
		}
		return p.path, nil
	}
	u, err := url.Parse("//" + p.host)
	if err != nil || strings.ContainsAny(p.host, ",;") || (strings.Contains(u.Hostname(), ":") && p.host[0] != '[') {
		return "", errors.New("the host or port is malformed; several servers are written as url1;url2")
	}
	host, port := u.Hostname(), u.Port()
	if host == "" {
		host = "localhost"
	}
	if port == "" {
		port = schemes[p.scheme]
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("the port must be from 1 to 65535")
	}
	return net.JoinHostPort(host, port), nil
}

// hide replaces an error that might quote part of a password.
func (p parts) hide(err error) error {
	if p.suspect {
		return errUnescaped
	}
	return err
}
