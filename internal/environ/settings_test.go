package environ

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/netio"
)

func TestSettings(t *testing.T) {
	const nccl = `NCCL_SOCKET_IFNAME="^docker0";NCCL_SOCKET_FAMILY=af_inet ;NCCL_DEBUG=Info;`
	for vars, want := range map[string]Settings{
		"":                   {Level: zerolog.WarnLevel},
		"NCCL_DEBUG=VERSION": {Level: zerolog.WarnLevel},
		nccl:                 {Level: zerolog.InfoLevel, Net: netio.Settings{Interfaces: "^docker0", Family: netio.IPv4}},
		nccl + "MUSTER_SOCKET_IFNAME==Eth0;MUSTER_SOCKET_FAMILY=AF_INET6;MUSTER_DEBUG=TRACE": {
			Level: zerolog.TraceLevel, Net: netio.Settings{Interfaces: "=Eth0", Family: netio.IPv6},
		},
		"MUSTER_HOST=Rack-1;MUSTER_FAILURE_TIMEOUT='1M30S';MUSTER_TCP_ONLY=Yes": {
			Level: zerolog.WarnLevel, Host: "Rack-1", FailureTimeout: 90 * time.Second, Net: netio.Settings{TCPOnly: true},
		},
		"NCCL_HOSTID=pod-7":                  {Level: zerolog.WarnLevel, Host: "pod-7"},
		"NCCL_HOSTID=pod-7;MUSTER_HOST=rack": {Level: zerolog.WarnLevel, Host: "rack"},
		"NCCL_SOCKET_IFNAME=^=eth0:1, ib0,":  {Level: zerolog.WarnLevel, Net: netio.Settings{Interfaces: "^=eth0,ib0"}},
		"MUSTER_FAILURE_TIMEOUT=010s;MUSTER_PORTS=07000-07010": {
			Level: zerolog.WarnLevel, FailureTimeout: 10 * time.Second, Net: netio.Settings{Ports: netio.PortRange{First: 7000, Last: 7010}},
		},
		"MUSTER_LISTEN=::;MUSTER_ADVERTISE=gateway;MUSTER_PORTS=7000 - 7099": {
			Level: zerolog.WarnLevel, Net: netio.Settings{Listen: "::", Advertise: "gateway", Ports: netio.PortRange{First: 7000, Last: 7099}},
		},
		"MUSTER_LISTEN=0.0.0.0:1;MUSTER_ADVERTISE=[fd00::1]:2;MUSTER_PORTS=7000": {
			Level: zerolog.WarnLevel, Net: netio.Settings{Listen: "0.0.0.0:1", Advertise: "[fd00::1]:2", Ports: netio.PortRange{First: 7000, Last: 7000}},
		},
	} {
		if got, err := env(vars).Settings(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", vars, got, err, want)
		}
	}
}

func TestSettingsErrorsNameTheVariable(t *testing.T) {
	for _, assignment := range []string{
		"MUSTER_DEBUG=WARNING", "MUSTER_SOCKET_FAMILY=AF_UNSPEC", "MUSTER_SOCKET_IFNAME=^a,^b", "MUSTER_SOCKET_IFNAME=^", "MUSTER_TCP_ONLY=maybe",
		"MUSTER_FAILURE_TIMEOUT=10", "MUSTER_FAILURE_TIMEOUT=1ms", "MUSTER_HOST=" + strings.Repeat("h", 256),
		"MUSTER_LISTEN=eth0", "MUSTER_ADVERTISE=two words", "MUSTER_ADVERTISE=a:0",
		"MUSTER_PORTS=0", "MUSTER_PORTS=9-8", "MUSTER_PORTS=1-65536", "MUSTER_PORTS=7000-",
	} {
		_, err := env(assignment).Settings()
		name, _, _ := strings.Cut(assignment, "=")
		wantError(t, err, name+"=")
	}
}

func TestBadNCCLValuesAreOnlyWarnedOf(t *testing.T) {
	for assignment, interfaces := range map[string]string{
		"NCCL_DEBUG=WARNING":                      "",
		"NCCL_SOCKET_FAMILY=AF_UNSPEC":            "",
		"NCCL_SOCKET_IFNAME=^docker0,^virbr0":     "^docker0",
		"NCCL_SOCKET_IFNAME==eth0,=eth1":          "=eth0",
		"NCCL_SOCKET_IFNAME=^":                    "",
		"NCCL_COMM_ID=head":                       "",
		"NCCL_HOSTID=" + strings.Repeat("h", 256): "",
	} {
		got, err := env(assignment).Settings()
		var out strings.Builder
		got.Logger(&out)
		name, _, _ := strings.Cut(assignment, "=")
		if log := out.String(); strings.Count(log, "WRN ignoring ") != 1 || !strings.Contains(log, name) {
			t.Errorf("%s: logged %q", assignment, log)
		}
		got.Warnings = nil
		if want := (Settings{Level: zerolog.WarnLevel, Net: netio.Settings{Interfaces: interfaces}}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", assignment, got, err)
		}
	}
}

func TestLoggerShowsWarningsByDefault(t *testing.T) {
	s, err := env("").Settings()
	var out strings.Builder
	log := s.Logger(&out)
	log.Info().Msg("quiet")
	log.Warn().Msg("loud")
	if err != nil || !strings.HasSuffix(out.String(), " WRN loud\n") || strings.Contains(out.String(), "quiet") {
		t.Errorf("got %q, %v", &out, err)
	}
}
