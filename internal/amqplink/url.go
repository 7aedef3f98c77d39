package amqplink

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/internal/urltext"
)

const (
	defaultConnectTimeout = 5 * time.Second // as in kombu
	maxShortString        = 255
)

// node is one broker URL, taken apart.
type node struct {
	address        string // host:port
	user, password string
	vhost          string
	mechanism      string
	heartbeat      time.Duration // 0 leaves it to the client's setting
	connectTimeout time.Duration
	secure         bool
	tlsOptions     tlsOptions
	tls            *tls.Config // built from tlsOptions by New
}

// urlStart finds the semicolons that start another URL. Any other may be part of a password.
var urlStart = regexp.MustCompile(`;[\s;]*([A-Za-z][A-Za-z0-9+]*://)`)

// parseURLs reads Celery's broker_url. Its errors quote no part of it, since a
// password that was not escaped can end up in any part.
func parseURLs(text string) ([]node, error) {
	urls := urltext.SplitList(text, urlStart)
	nodes := make([]node, len(urls))
	for i, raw := range urls {
		if err := nodes[i].parse(raw); err != nil {
			if len(urls) > 1 {
				return nil, fmt.Errorf("broker URL %d of %d: %w", i+1, len(urls), err)
			}
			return nil, fmt.Errorf("broker URL: %w", err)
		}
	}
	return nodes, nil
}

func (n *node) parse(raw string) error {
	scheme, rest, found := strings.Cut(raw, "://")
	switch scheme = strings.ToLower(scheme); {
	case found && (scheme == "amqp" || scheme == "pyamqp" || scheme == "librabbitmq"):
	case found && (scheme == "amqps" || scheme == "pyamqps"):
		n.secure = true
	default:
		return errors.New("it must start with amqp://, amqps:// or pyamqp://")
	}
	authority := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority = rest[:end]
	}
	rest = rest[len(authority):]
	at := strings.LastIndex(authority, "@")
	// After a colon, any later @ could be the one that ends the password.
	if strings.Contains(rest, "#") || strings.Contains(rest, "@") && strings.Contains(authority, ":") {
		return errors.New("write /, ?, # and @ in a password or vhost as %2F, %3F, %23 and %40")
	}
	user, password, _ := strings.Cut(authority[:max(at, 0)], ":")
	path, query, _ := strings.Cut(rest, "?")
	n.user = cmp.Or(urltext.Unescape(user), "guest")
	n.password = cmp.Or(urltext.Unescape(password), "guest")
	n.vhost = cmp.Or(urltext.Unescape(strings.TrimPrefix(path, "/")), "/")
	if len(n.vhost) > maxShortString {
		return fmt.Errorf("the vhost is longer than %d bytes", maxShortString)
	}
	if strings.Contains(path, ";") {
		return errors.New("each URL after a semicolon needs its own amqp://; write a semicolon in a vhost as %3B")
	}
	n.mechanism, n.connectTimeout = "PLAIN", defaultConnectTimeout
	if err := n.parseQuery(query); err != nil {
		return err
	}
	return n.parseHost(authority[at+1:])
}

func (n *node) parseHost(hostPort string) error {
	parsed, err := url.Parse("//" + hostPort)
	if err != nil || strings.ContainsAny(parsed.Hostname(), `,;[]"'<>`) {
		return errors.New("the host or port is malformed; separate several nodes as amqp://a;amqp://b")
	}
	port := "5672"
	if n.secure {
		port = "5671"
	}
	port = cmp.Or(parsed.Port(), port)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return errors.New("the port must be from 1 to 65535")
	}
	n.address = net.JoinHostPort(cmp.Or(parsed.Hostname(), "localhost"), port)
	return nil
}

// queryOptions holds kombu's options, and RabbitMQ's own names for some of them.
var queryOptions = map[string]func(n *node, value string) error{
	"heartbeat": func(n *node, value string) (err error) {
		n.heartbeat, err = parseDuration(value, time.Second)
		return err
	},
	"connect_timeout":    timeoutOption(time.Second),
	"connection_timeout": timeoutOption(time.Millisecond),
	"login_method":       setMechanism,
	"auth_mechanism":     setMechanism,
	"failover_strategy": func(_ *node, value string) error {
		return oneOf(value, "round-robin")
	},
	"ssl": func(n *node, value string) error {
		on, err := strconv.ParseBool(value)
		n.secure = n.secure || on
		if err != nil {
			return errors.New("must be true or false")
		}
		return nil
	},
	"ssl_ca_certs":           tlsOption(func(o *tlsOptions) *string { return &o.caFile }),
	"cacertfile":             tlsOption(func(o *tlsOptions) *string { return &o.caFile }),
	"ssl_certfile":           tlsOption(func(o *tlsOptions) *string { return &o.certFile }),
	"certfile":               tlsOption(func(o *tlsOptions) *string { return &o.certFile }),
	"ssl_keyfile":            tlsOption(func(o *tlsOptions) *string { return &o.keyFile }),
	"keyfile":                tlsOption(func(o *tlsOptions) *string { return &o.keyFile }),
	"server_name_indication": tlsOption(func(o *tlsOptions) *string { return &o.serverName }),
	"ssl_cert_reqs": func(n *node, value string) error {
		level := strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(value), "ssl."), "cert_")
		n.secure, n.tlsOptions.skipChain = true, level == "none"
		return oneOf(level, "required", "optional", "none")
	},
	"ssl_check_hostname": func(n *node, value string) error {
		n.secure, n.tlsOptions.skipHostname = true, strings.EqualFold(value, "false")
		return oneOf(strings.ToLower(value), "true", "false")
	},
}

func (n *node) parseQuery(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the options after ? are malformed")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		set, known := queryOptions[name]
		if !known {
			return fmt.Errorf("it has an unknown option; these exist: %s", strings.Join(slices.Sorted(maps.Keys(queryOptions)), ", "))
		}
		if err := set(n, values.Get(name)); err != nil {
			return fmt.Errorf("option %s %w", name, err)
		}
	}
	return nil
}

// tlsOption also turns TLS on, as kombu does.
func tlsOption(field func(*tlsOptions) *string) func(*node, string) error {
	return func(n *node, value string) error {
		n.secure, *field(&n.tlsOptions) = true, value
		return nil
	}
}

func timeoutOption(unit time.Duration) func(*node, string) error {
	return func(n *node, value string) error {
		timeout, err := parseDuration(value, unit)
		n.connectTimeout = cmp.Or(timeout, defaultConnectTimeout)
		return err
	}
}

func setMechanism(n *node, value string) error {
	n.mechanism = strings.ToUpper(value)
	return oneOf(n.mechanism, "PLAIN", "AMQPLAIN", "EXTERNAL")
}

func oneOf(value string, allowed ...string) error {
	if !slices.Contains(allowed, value) {
		return fmt.Errorf("must be %s", strings.Join(allowed, " or "))
	}
	return nil
}

func parseDuration(value string, unit time.Duration) (time.Duration, error) {
	limit := float64(math.MaxUint16 * time.Second / unit)
	if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 && number <= limit {
		return time.Duration(number * float64(unit)), nil
	}
	return 0, fmt.Errorf("must be a number from 0 to %.0f", limit)
}
