package rig

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
)

// ServersVariable names the environment variable that holds the path of the
// shared servers' state file. Unset, it is that of `make servers`.
const ServersVariable = "HEADROOM_SERVERS"

// servers is the content of the state file.
type servers struct {
	Rabbits   map[string]Broker
	RedisAddr string
	S3        string
}

// StateFile returns the file in which the shared servers are looked up.
func StateFile() string {
	return cmp.Or(os.Getenv(ServersVariable), filepath.Join(cacheDir(), "servers.json"))
}

// StartServers starts the shared servers: a broker for each of [Pairs], Redis
// and, if asked, S3. It describes them in stateFile.
func StartServers(t T, stateFile string, withS3 bool) {
	t.Helper()
	state := servers{Rabbits: map[string]Broker{}}
	var nodes []*Rabbit
	for _, pair := range Pairs() {
		node := newRabbit(t, RabbitOptions{Version: pair.Rabbit}, startPortMapper(t, pair.Rabbit))
		node.launch(t)
		nodes = append(nodes, node)
		state.Rabbits[pair.Rabbit] = node.Broker
	}
	state.RedisAddr = StartRedis(t, RedisOptions{Config: []string{sharedRedisConfig}}).Addr
	if withS3 {
		state.S3 = startSeaweed(t)
	}
	for _, node := range nodes {
		node.awaitBoot(t)
	}
	text, err := json.Marshal(state)
	Check(t, err)
	Check(t, os.WriteFile(stateFile, text, 0o600))
	t.Cleanup(func() { _ = os.Remove(stateFile) })
}

func readServers() (state servers, err error) {
	text, err := os.ReadFile(StateFile())
	if err != nil {
		return state, err
	}
	err = json.Unmarshal(text, &state)
	return state, err
}

func sharedServers(t T) servers {
	t.Helper()
	state, err := readServers()
	if err != nil {
		t.Fatalf("the shared servers are not running; use `make test`, or leave `make servers` running (%v)", err)
	}
	return state
}
