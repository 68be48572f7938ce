package api_test

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/netio"
)

func TestFromEnvFillsTheConfig(t *testing.T) {
	for name, value := range map[string]string{
		"RANK": "0", "SIZE": "2", "ID": "", "ADDR": "localhost:7000", "SECRET": "s", "HOST": "rack", "DEBUG": "info",
		"FAILURE_TIMEOUT": "3s", "SOCKET_IFNAME": "lo", "SOCKET_FAMILY": "AF_INET6",
		"LISTEN": "::1", "ADVERTISE": "localhost", "PORTS": "7100-7107", "TCP_ONLY": "1",
	} {
		t.Setenv("MUSTER_"+name, value)
	}
	cfg, err := muster.FromEnv()
	if err != nil || cfg.ID.Token() != "muster://s@localhost:7000" || cfg.Logger.GetLevel() != zerolog.InfoLevel {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	cfg.Logger = zerolog.Logger{}
	want := muster.Config{
		ID: cfg.ID, Size: 2, HostRoot: true, Host: "rack", FailureTimeout: 3 * time.Second,
		Net: muster.NetSettings{
			Interfaces: "lo", Family: netio.IPv6, Listen: "::1", Advertise: "localhost",
			Ports: netio.PortRange{First: 7100, Last: 7107}, TCPOnly: true,
		},
	}
	if !reflect.DeepEqual(cfg, want) {
		t.Errorf("\n got %+v\nwant %+v", cfg, want)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, settings := range []reflect.Type{reflect.TypeFor[muster.Config](), reflect.TypeFor[muster.RootConfig](), reflect.TypeFor[muster.NetSettings]()} {
		for field := range settings.Fields() {
			if !strings.Contains(string(page), "`"+field.Name+"`") {
				t.Errorf("../../docs/settings.md lacks %v.%s", settings, field.Name)
			}
		}
	}
}
