package rig

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// RabbitOptions describes a private RabbitMQ node.
type RabbitOptions struct {
	// Version is Rabbit42 by default.
	Version string
	// Config holds more lines of rabbitmq.conf, such as "frame_max = 8192". For
	// TLS, add "listeners.ssl.1 = 127.0.0.1:PORT" with a port from [FreePort].
	Config []string
}

// Rabbit is a private RabbitMQ node. It keeps its ports and data over a restart.
type Rabbit struct {
	Broker
	*process
	Node string // the Erlang node name

	dir   string
	env   []string
	boots int
}

// StartRabbit starts a private node and waits until it accepts connections.
func StartRabbit(t T, options RabbitOptions) *Rabbit {
	t.Helper()
	return StartCluster(t, 1, options)[0]
}

// StartCluster starts size private nodes that form one cluster.
func StartCluster(t T, size int, options RabbitOptions) []*Rabbit {
	t.Helper()
	options.Version = cmp.Or(options.Version, Rabbit42)
	erlangEnv := startPortMapper(t, options.Version)
	nodes := make([]*Rabbit, size)
	for i := range nodes {
		nodes[i] = newRabbit(t, options, erlangEnv)
		nodes[i].launch(t)
	}
	for i, node := range nodes {
		node.awaitBoot(t)
		if i > 0 {
			node.Ctl(t, "stop_app")
			node.Ctl(t, "join_cluster", nodes[0].Node)
			node.Ctl(t, "start_app")
		}
	}
	return nodes
}

// startPortMapper starts an epmd, which Erlang would otherwise leave behind as
// a daemon on every interface. It returns the environment of the nodes that use it.
func startPortMapper(t T, version string) []string {
	t.Helper()
	epmd := installed(t, "rabbitmq-"+version, "bin/epmd")
	home, port := TempDir(t), FreePort(t)
	Check(t, os.WriteFile(filepath.Join(home, ".erlang.cookie"), []byte(rand.Text()), 0o400))
	p := startProcess(t, "epmd", filepath.Join(home, "log"),
		exec.Command(epmd, "-address", "127.0.0.1", "-port", strconv.Itoa(port)))
	t.Cleanup(p.Kill)
	p.await(t, "listen", func() bool { return listening(loopback(port)) })
	return []string{
		"PATH=" + filepath.Dir(epmd) + ":" + os.Getenv("PATH"),
		"HOME=" + home,
		"LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + strconv.Itoa(port),
		"ERL_CRASH_DUMP_SECONDS=0",
		"ERL_AFLAGS=+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_SCHEDULER_BIND_TYPE=u",
		"RABBITMQ_CTL_DIST_PORT_MIN=0",
		"RABBITMQ_CTL_DIST_PORT_MAX=0",
	}
}

func listening(addr string) bool {
	connection, err := net.Dial("tcp", addr)
	return err == nil && connection.Close() == nil
}

func newRabbit(t T, options RabbitOptions, erlangEnv []string) *Rabbit {
	t.Helper()
	dir, managementPort := TempDir(t), FreePort(t)
	r := &Rabbit{Node: Name("rabbit") + "@localhost", dir: dir, Broker: Broker{
		Version:        options.Version,
		Addr:           loopback(FreePort(t)),
		ManagementAddr: loopback(managementPort),
		LogPath:        filepath.Join(dir, "log"),
	}}
	config := append([]string{
		"listeners.tcp.1 = " + r.Addr,
		"management.tcp.ip = 127.0.0.1",
		fmt.Sprint("management.tcp.port = ", managementPort),
		"management_agent.disable_metrics_collector = true",
		"log.console = true",
		"log.console.use_colors = off",
		"log.file = false",
	}, options.Config...)
	writeLines(t, filepath.Join(dir, "rabbitmq.conf"), config)
	writeLines(t, filepath.Join(dir, "plugins"), []string{"[rabbitmq_management]."})
	r.env = slices.Concat(erlangEnv, []string{
		"RABBITMQ_NODENAME=" + r.Node,
		"RABBITMQ_DIST_PORT=" + strconv.Itoa(FreePort(t)),
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(dir, "rabbitmq.conf"),
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(dir, "absent"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(dir, "absent.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(dir, "plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"),
		"RABBITMQ_LOG_BASE=" + dir,
		"RUNNING_UNDER_SYSTEMD=true", // The start script then execs Erlang, so Pid is the broker's.
	})
	t.Cleanup(func() {
		if r.process != nil {
			r.Kill()
		}
	})
	return r
}

func writeLines(t T, path string, lines []string) {
	t.Helper()
	Check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

func (r *Rabbit) command(t T, script string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(installed(t, "rabbitmq-"+r.Version, "lib/rabbitmq/sbin/"+script), args...)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

const bootedLine = "Server startup complete"

func (r *Rabbit) launch(t T) {
	t.Helper()
	r.boots = strings.Count(readFrom(r.LogPath, 0), bootedLine)
	r.process = startProcess(t, "RabbitMQ "+r.Version, r.LogPath, r.command(t, "rabbitmq-server"))
}

func (r *Rabbit) awaitBoot(t T) {
	t.Helper()
	r.await(t, "boot", func() bool { return strings.Count(r.Log(), bootedLine) > r.boots && listening(r.Addr) })
}

// Start starts the node again after Kill, and waits until it accepts connections.
func (r *Rabbit) Start(t T) {
	t.Helper()
	r.launch(t)
	r.awaitBoot(t)
}

// Ctl runs rabbitmqctl on the node and returns its output.
func (r *Rabbit) Ctl(t T, args ...string) string {
	t.Helper()
	output, err := r.command(t, "rabbitmqctl", append([]string{"--quiet"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("rabbitmqctl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}
