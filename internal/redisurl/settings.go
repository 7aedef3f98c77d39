package redisurl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// pythonOnly are parameters that tune redis-py and have no counterpart here.
var pythonOnly = []string{
	"health_check_interval", "retry_on_timeout", "retry_on_error", "socket_keepalive",
	"socket_read_size", "protocol", "timeout", "encoding", "decode_responses", "lib_name", "lib_version",
}

// settings are a URL's parameters, with its credentials and database among them.
type settings map[string]string

func (s settings) take(name string) string {
	value := s[name]
	delete(s, name)
	return value
}

// add refuses a second, different value: there is no telling which was meant.
func (s settings) add(name, value string) error {
	if value == "" {
		return nil
	}
	if old, ok := s[name]; ok && old != value {
		return fmt.Errorf("it gives two different values for %q", name)
	}
	s[name] = value
	return nil
}

func (s settings) addURL(p parts) error {
	errs := []error{s.add("username", p.username), s.add("password", p.password)}
	if !p.isSocket() {
		errs = append(errs, s.add("db", strings.Trim(p.path, "/")))
	}
	for _, pair := range p.query {
		name, value := pair[0], pair[1]
		if name == "virtual_host" {
			name, value = "db", strings.Trim(value, "/")
		}
		errs = append(errs, s.add(name, value))
	}
	return cmp.Or(errs...)
}

func (s settings) number(name string) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(s.take(name), "0"), 10, 20)
	if err != nil {
		return 0, fmt.Errorf("%s must be a whole number, 0 or more", strings.Replace(name, "db", "the database", 1))
	}
	return int(n), nil
}

func (s settings) seconds(name string, fallback time.Duration) (time.Duration, error) {
	text := s.take(name)
	if text == "" {
		return fallback, nil
	}
	d, err := time.ParseDuration(text + "s")
	if _, notNumber := strconv.ParseFloat(text, 64); notNumber != nil || err != nil || d <= 0 {
		return 0, fmt.Errorf("%s must be a positive number of seconds", name)
	}
	return d, nil
}

func (s settings) flag(name string) (bool, error) {
	switch strings.ToLower(s.take(name)) {
	case "", "true", "1", "yes":
		return true, nil
	case "false", "0", "no":
		return false, nil
	}
	return false, fmt.Errorf("%s must be true or false", name)
}

func parseTargets(rawURL string, opts Options) ([]*Target, error) {
	var groups [][]parts
	for i, text := range splitList(rawURL) {
		p, err := split(text)
		if err != nil {
			return nil, p.hide(err)
		}
		switch isSentinel := p.scheme == "sentinel"; {
		case i > 0 && isSentinel != (groups[0][0].scheme == "sentinel"):
			return nil, errors.New("it mixes sentinel:// with other schemes")
		case i > 0 && isSentinel:
			groups[0] = append(groups[0], p)
		default:
			groups = append(groups, []parts{p})
		}
	}
	targets := make([]*Target, len(groups))
	for i, group := range groups {
		var err error
		if targets[i], err = newTarget(group, opts); err != nil {
			for _, p := range group {
				err = p.hide(err)
			}
			return nil, err
		}
	}
	return targets, nil
}

// newTarget reads one server's URL, or the URLs of one group of Sentinels.
func newTarget(urls []parts, opts Options) (*Target, error) {
	t, s, scheme := &Target{network: "tcp", noRetry: opts.NoRetry}, settings{}, urls[0].scheme
	for _, p := range urls {
		addr, err := p.address()
		if err = cmp.Or(err, s.addURL(p)); err != nil {
			return nil, err
		}
		t.addrs = append(t.addrs, addr)
	}
	t.username, t.password, t.clientName = s.take("username"), s.take("password"), s.take("client_name")

	var errs [6]error
	t.DB, errs[0] = s.number("db")
	t.poolSize, errs[1] = s.number("max_connections")
	t.timeout, errs[2] = s.seconds("socket_timeout", cmp.Or(opts.Timeout, defaultTimeout))
	t.connectTimeout, errs[3] = s.seconds("socket_connect_timeout", defaultConnectTimeout)
	t.tls, errs[4] = s.tlsConfig(urls[0], opts.TLS)
	if scheme == "sentinel" {
		t.sentinel, errs[5] = s.sentinelSettings(opts.MasterName, t.tls)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if !slices.Contains(pythonOnly, name) {
			return nil, fmt.Errorf("the parameter %q is not supported with %s://", name, scheme)
		}
	}

	t.Location = fmt.Sprintf("%s://%s/%d", scheme, strings.Join(t.addrs, ";"+scheme+"://"), t.DB)
	if urls[0].isSocket() {
		t.network = "unix"
		t.Location = fmt.Sprintf("%s://%s?virtual_host=%d", scheme, t.addrs[0], t.DB)
	}
	return t, nil
}
