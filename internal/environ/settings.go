package environ

import (
	"cmp"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// Settings are what users tune. Fields mean what they do in muster.Config,
// and are zero where nothing was set.
type Settings struct {
	Host           string
	FailureTimeout time.Duration
	VacancyTimeout time.Duration
	StuckTimeout   time.Duration
	MinSize        int
	Level          zerolog.Level // warn where nothing was set
	Net            netio.Settings
	Encrypt        bool // see Env.encrypts
	// Warnings are about the values that were ignored.
	Warnings []string
}

var (
	// NCCL's VERSION is often set for a whole cluster, and must not hide warnings.
	levels = map[string]zerolog.Level{
		"": zerolog.WarnLevel, "none": zerolog.Disabled, "error": zerolog.ErrorLevel,
		"version": zerolog.WarnLevel, "warn": zerolog.WarnLevel, "info": zerolog.InfoLevel,
		"abort": zerolog.InfoLevel, "debug": zerolog.DebugLevel, "trace": zerolog.TraceLevel,
	}
	addressFamilies = map[string]netio.Family{"": 0, "af_inet": netio.IPv4, "af_inet6": netio.IPv6}
	switches        = map[string]bool{
		"": false, "0": false, "false": false, "no": false, "off": false,
		"1": true, "true": true, "yes": true, "on": true,
	}
)

// Settings reads the variables that do not depend on a launcher. A MUSTER_
// variable takes precedence over its NCCL_ twin.
func (e Env) Settings() (Settings, error) {
	s := Settings{Level: zerolog.WarnLevel}
	if err := e.checkNCCLAddr(); err != nil {
		s.ignore(err)
	}
	var err error
	s.Encrypt, err = e.encrypts()
	err = cmp.Or(
		err,
		s.readTwins(e.get("MUSTER_DEBUG", "NCCL_DEBUG"), s.readLevel),
		s.readTwins(e.get("MUSTER_SOCKET_FAMILY", "NCCL_SOCKET_FAMILY"), s.readFamily),
		s.readTwins(e.get("MUSTER_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), s.readInterfaces),
		s.readTwins(e.get("MUSTER_HOST", "NCCL_HOSTID"), s.readHost),
		choose(&s.Net.TCPOnly, e.get("MUSTER_TCP_ONLY"), switches, "1 or 0"),
		readDuration(&s.FailureTimeout, e.get("MUSTER_FAILURE_TIMEOUT"), limits.MinFailureTimeout),
		s.readVacancyTimeout(e.get("MUSTER_VACANCY_TIMEOUT")),
		readDuration(&s.StuckTimeout, e.get("MUSTER_STUCK_TIMEOUT"), 0),
		s.readMinSize(e.get("MUSTER_MIN_SIZE")),
		s.readListen(e.get("MUSTER_LISTEN")),
		s.readAdvertise(e.get("MUSTER_ADVERTISE")),
		s.readPorts(e.get("MUSTER_PORTS")),
	)
	return s, err
}

// Logger returns a logger that writes plain lines to out, at s.Level. It has
// logged s.Warnings, and those of more that are not empty.
func (s Settings) Logger(out io.Writer, more ...string) zerolog.Logger {
	console := zerolog.ConsoleWriter{Out: out, NoColor: true, TimeFormat: time.TimeOnly}
	log := zerolog.New(console).Level(s.Level).With().Timestamp().Logger()
	for _, warning := range slices.Concat(s.Warnings, more) {
		if warning != "" {
			log.Warn().Msg(warning)
		}
	}
	return log
}

// readTwins only warns of a bad value in NCCL's variable. NCCL passes over what
// it does not know, so such values last for years in a cluster's profile.
func (s *Settings) readTwins(v variable, read func(variable) error) error {
	err := read(v)
	if err != nil && strings.HasPrefix(v.name, "NCCL_") {
		s.ignore(err)
		return nil
	}
	return err
}

func (s *Settings) ignore(err error) { s.Warnings = append(s.Warnings, "ignoring "+plain(err)) }

func (s *Settings) readLevel(v variable) error {
	return choose(&s.Level, v, levels, "NONE, ERROR, VERSION, WARN, INFO, DEBUG or TRACE")
}

func (s *Settings) readFamily(v variable) error {
	return choose(&s.Net.Family, v, addressFamilies, "AF_INET or AF_INET6")
}

// readInterfaces keeps the names that can match under NCCL's rules. There ^ and =
// count only at the start of the list, and a name ends at a colon.
func (s *Settings) readInterfaces(v variable) error {
	if !v.isSet() {
		return nil
	}
	list := strings.TrimPrefix(strings.TrimPrefix(v.value, "^"), "=")
	var names, misplaced []string
	for item := range strings.SplitSeq(list, ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(item), ":")
		if strings.ContainsAny(name, "^=") {
			misplaced = append(misplaced, name)
		} else if name != "" {
			names = append(names, name)
		}
	}
	if names != nil {
		s.Net.Interfaces = strings.TrimSuffix(v.value, list) + strings.Join(names, ",")
	}
	switch {
	case misplaced != nil:
		return fault.Invalid("%.80q in %s=%.80q: ^ and = go once at the start of the list, in that order", strings.Join(misplaced, ","), v.name, v.value)
	case names == nil:
		return v.invalid("names of interfaces, with commas between")
	}
	return nil
}

func choose[T any](field *T, v variable, choices map[string]T, want string) error {
	choice, ok := choices[strings.ToLower(v.value)]
	if !ok {
		return v.invalid("%s", want)
	}
	*field = choice
	return nil
}

func (s *Settings) readHost(v variable) error {
	if len(v.value) > limits.Name {
		return v.invalid("at most %d bytes", limits.Name)
	}
	s.Host = v.value
	return nil
}

func readDuration(into *time.Duration, v variable, least time.Duration) error {
	if !v.isSet() {
		return nil
	}
	d, err := time.ParseDuration(strings.ToLower(v.value))
	if err != nil || d < least {
		return v.invalid("a duration with its unit, such as 30s, of at least %v", least)
	}
	*into = d
	return nil
}

// readVacancyTimeout takes 0 for no wait, which in a Config would be the default.
func (s *Settings) readVacancyTimeout(v variable) error {
	err := readDuration(&s.VacancyTimeout, v, 0)
	if v.isSet() {
		s.VacancyTimeout = max(s.VacancyTimeout, time.Nanosecond)
	}
	return err
}

func (s *Settings) readMinSize(v variable) (err error) {
	if v.isSet() {
		s.MinSize, err = v.number(1, limits.Size)
	}
	return err
}

func (s *Settings) readListen(v variable) error {
	_, ipErr := netip.ParseAddr(v.value)
	_, ipPortErr := netip.ParseAddrPort(v.value)
	if v.isSet() && ipErr != nil && ipPortErr != nil {
		return v.invalid("an IP address, ipv4:port or [ipv6]:port")
	}
	s.Net.Listen = v.value
	return nil
}

func (s *Settings) readAdvertise(v variable) error {
	_, ipErr := netip.ParseAddr(v.value)
	_, hostErr := messages.NewID(v.value+":1", "")
	_, hostPortErr := messages.NewID(v.value, "")
	if v.isSet() && ipErr != nil && hostErr != nil && hostPortErr != nil {
		return v.invalid("a host name or an IP address, with or without a port")
	}
	s.Net.Advertise = v.value
	return nil
}

func (s *Settings) readPorts(v variable) error {
	if !v.isSet() {
		return nil
	}
	from, to, isRange := strings.Cut(v.value, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || first > last {
		return v.invalid("a port from 1 to 65535, or a rising range such as 7000-7099")
	}
	s.Net.Ports.First, s.Net.Ports.Last = int(first), int(last)
	return nil
}
