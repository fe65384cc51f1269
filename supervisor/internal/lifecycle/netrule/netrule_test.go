package netrule

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var ownAddresses = []netip.Addr{netip.MustParseAddr("203.0.113.200")}

func mustParse(t *testing.T, texts ...string) Rules {
	t.Helper()
	rules, err := Parse(texts)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// reaches decides a connection as the supervisor does, for a host that resolves to addr.
func reaches(rules Rules, host string, port uint16, addr string) bool {
	parsed, err := ParseHost(host)
	route, ok := rules.Route(Destination{parsed, port})
	return err == nil && ok && rules.Admits(route, netip.MustParseAddr(addr), ownAddresses)
}

func TestRulesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		" Mirror.Example. ":               "mirror.example",
		"bücher.example:8080":             "xn--bcher-kva.example:8080",
		"*.Example.com":                   "*.example.com",
		"HTTPS://mirror.example/":         "mirror.example:443",
		"http://mirror.example:3142":      "mirror.example:3142",
		"*:443":                           "*:443",
		"10.0.0.0/8:5432":                 "10.0.0.0/8:5432",
		"::ffff:10.0.0.0/104":             "10.0.0.0/8",
		"[2001:DB8::/32]:443":             "[2001:db8::/32]:443",
		"[::ffff:10.0.0.1]":               "10.0.0.1",
		"my_db:5432 = sandbox/Db-1:05432": "my_db:5432=sandbox/Db-1:5432",
		"DB = sandbox/db":                 "db=sandbox/db",
		"model:80=[::1]:8000":             "model:80=[::1]:8000",
	} {
		if got := mustParse(t, text, text).Strings(); !slices.Equal(got, []string{want}) {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestBadRulesAreRefusedWithTheReason(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "letters",
		"a..b":                          "letters",
		"a b":                           "letters",
		"user@host":                     "letters",
		"*example.com":                  "a * stands alone",
		"a.*.com":                       "a * stands alone",
		"*.10.0.0.1":                    "only a domain",
		"host:0":                        "a port is",
		"host:65536":                    "a port is",
		"host:https":                    "a port is",
		"010.0.0.1":                     "four numbers",
		"2130706433":                    "four numbers",
		"0x7f.0x1":                      "four numbers",
		"１２７。０。０。１":                     "four numbers",
		"fe80::1%eth0":                  "zone",
		"10.1.2.3/8":                    "10.0.0.0/8",
		"code.example/answers":          "path",
		"https://code.example/answers":  "path",
		"db=sandbox/db:5432":            "need a port",
		"db=127.0.0.1":                  "need a port",
		"localhost=sandbox/db":          "never leave",
		"db:5432=sandbox/db":            "need a port",
		"db:5432=sandbox/../x:1":        "name",
		"localhost:5432=sandbox/db:543": "never leave",
		"*.example:80=127.0.0.1:80":     "letters",
		"taken:1=127.0.0.1:2":           "another rule",
	} {
		if _, err := Parse([]string{"taken:1=127.0.0.1:1", text}); !errors.Is(err, proto.CodeInvalidRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want a refusal with %q", text, err, want)
		}
	}
	if _, err := Parse(make([]string, MaxRules+1)); !errors.Is(err, proto.CodeTooLarge) {
		t.Errorf("too many rules gave %v", err)
	}
}

func TestWhatEachRuleAllows(t *testing.T) {
	const public = "203.0.113.1"
	for _, c := range []struct {
		rules, host string
		port        uint16
		addr        string
		want        bool
	}{
		{"a.example", "a.example", 80, public, true},
		{"a.example", "a.example", 443, public, true},
		{"a.example", "a.example", 22, public, false},
		{"a.example", "b.a.example", 443, public, false},
		{"a.example", public, 443, public, false},
		{"a.example:22", "a.example", 443, public, false},
		{"*.a.example", "c.b.a.example", 443, public, true},
		{"*.a.example", "a.example", 443, public, false},
		{"*.a.example", "ba.example", 443, public, false},
		{"*.a.example", "b.a.example.evil", 443, public, false},
		{"*", "a.example", 22, public, true},
		{"*", public, 22, public, true},
		{"*", "a.example", 22, "64:ff9b::cb00:7101", true},
		{"*:443", public, 22, public, false},
		{"10.0.0.0/8", "10.1.2.3", 22, "10.1.2.3", true},
		{"10.0.0.0/8:80", "10.1.2.3", 22, "10.1.2.3", false},
		{"10.0.0.0/8", "a.example", 80, "10.1.2.3", false},
		{"10.0.0.0/8 a.example", "a.example", 80, "10.1.2.3", true},
		{"10.0.0.0/8:22 a.example", "a.example", 80, "10.1.2.3", false},
		{"10.1.2.3", "10.1.2.3", 443, "10.1.2.3", true},
		{"10.1.2.3", "10.1.2.3", 22, "10.1.2.3", false},
		{"a.example:80=127.0.0.1:8000", "a.example", 80, "127.0.0.1", true},
		{"a.example:80=127.0.0.1:8000", "a.example", 443, public, false},
		{"a.example:80=127.0.0.1:8000 *", "127.0.0.1", 8000, "127.0.0.1", false},
		{"10.0.0.1:80=127.0.0.1:8000 *", "a.example", 80, "10.0.0.1", false},
	} {
		if got := reaches(mustParse(t, strings.Fields(c.rules)...), c.host, c.port, c.addr); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAMappingOfAllPortsKeepsThePortAndYieldsToOneOfASinglePort(t *testing.T) {
	for _, texts := range [][]string{{"db=sandbox/all", "db:80=sandbox/one:8000", "*"}, {"*", "db:80=sandbox/one:8000", "db=sandbox/all"}} {
		for port, want := range map[uint16]string{5432: "sandbox/all:5432", 80: "sandbox/one:8000"} {
			if route, ok := mustParse(t, texts...).Route(Destination{Host{Name: "db"}, port}); !ok || !route.Mapped || route.String() != want {
				t.Errorf("%q lead port %d to %v (%v), want %s", texts, port, route, ok, want)
			}
		}
	}
}

func TestSpecialAddressesNeedARuleThatNamesThem(t *testing.T) {
	open := mustParse(t, "*", "a.example")
	for addr := range strings.FieldsSeq(`127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 10.0.0.1 172.17.0.1 192.168.1.1 169.254.169.254 100.100.100.200
		168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 203.0.113.200 ::ffff:203.0.113.200 :: ::1 ::ffff:127.0.0.1 ::127.0.0.1
		fe80::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1::1 2001::1`) {
		if reaches(open, "a.example", 80, addr) || reaches(open, addr, 80, addr) {
			t.Errorf("%s is reachable", addr)
		}
		plain := netip.MustParseAddr(addr).Unmap().WithZone("")
		if named := mustParse(t, "a.example", netip.PrefixFrom(plain, plain.BitLen()).String()); !reaches(named, "a.example", 80, addr) {
			t.Errorf("%s is not reachable under %q", addr, named.Strings())
		}
	}
}

// The oracle works on lists of labels, and the matcher on text that is spelled at random.
func TestAVerdictDependsOnNeitherSpellingNorOrder(t *testing.T) {
	type nameRule struct {
		labels   []string
		wildcard bool
		port     uint16
	}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		labels := func() (labels []string) {
			for range 1 + random.IntN(3) {
				labels = append(labels, pick("a", "ba", "ü"))
			}
			return labels
		}
		spell := func(labels []string) string {
			var spelled []string
			for _, label := range labels {
				spelled = append(spelled, pick(map[string][]string{"a": {"a", "A", "ａ"}, "ba": {"ba", "Ba"}, "ü": {"ü", "Ü", "u\u0308", "xn--tda", "XN--TDA"}}[label]...))
			}
			return strings.Join(spelled, pick(".", "。")) + pick("", ".")
		}
		ports := []uint16{0, 22, 80, 443}
		host, port := labels(), ports[1+random.IntN(3)]
		var texts []string
		want := false
		for range random.IntN(6) {
			r := nameRule{labels(), random.IntN(2) == 0, ports[random.IntN(4)]}
			text := spell(r.labels)
			covered := slices.Equal(host, r.labels)
			if r.wildcard {
				text = "*." + text
				covered = len(host) > len(r.labels) && slices.Equal(host[len(host)-len(r.labels):], r.labels)
			}
			if r.port != 0 {
				text += fmt.Sprint(":", r.port)
			}
			texts = slices.Insert(texts, random.IntN(len(texts)+1), text)
			want = want || covered && (r.port == port || r.port == 0 && port != 22)
		}
		if name := spell(host); reaches(mustParse(t, texts...), name, port, "203.0.113.1") != want {
			t.Fatalf("seed %d: %q port %d under %q, want %v", seed, name, port, texts, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"*", "*.a.example:80", "10.0.0.0/8:1", "[::1]:80", "a:1=sandbox/b:2", "a:1=[::1]:2", "https://bücher.example/", "::ffff:0:0/96"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := Parse([]string{text})
		if err != nil {
			return
		}
		if again, err := Parse(rules.Strings()); err != nil || !slices.Equal(again, rules) {
			t.Errorf("%q is written as %q, which reads as %q, %v", text, rules.Strings(), again.Strings(), err)
		}
		if r := rules[0]; r.kind != network && r.kind != mapping && !r.host.Addr.IsValid() && reaches(rules, r.host.Name, 80, "169.254.169.254") {
			t.Errorf("%q names no address, and lets a link-local one be reached", text)
		}
	})
}
