package monitor

import (
	"testing"
	"time"
)

const mib = 1 << 20

func TestOOMKillsAreSortedByWhoRanOut(t *testing.T) {
	sandbox, host, unsure := oomCounts{sandbox: 1}, oomCounts{host: 1}, oomCounts{unsure: 1}
	for name, c := range map[string]struct {
		limitFacts
		want oomCounts
	}{
		"no limit":                     {limitFacts{unified: true}, host},
		"the limit was reached":        {limitFacts{limit: 100, peak: 100, reached: true, everReached: true}, sandbox},
		"v2 reached it, with cache":    {limitFacts{limit: 100, cache: 60, reached: true, unified: true}, sandbox},
		"v1 reached it, with cache":    {limitFacts{limit: 100, cache: 60, reached: true}, unsure},
		"never near it":                {limitFacts{limit: 100, peak: 50, limitedAbove: true}, host},
		"reached only long ago":        {limitFacts{limit: 100, peak: 100, everReached: true}, host},
		"v2 did not reach it":          {limitFacts{limit: 100, unified: true}, host},
		"the pod may have":             {limitFacts{limit: 100, peak: 99, unified: true, limitedAbove: true}, unsure},
		"a kernel that does not count": {limitFacts{limit: 100, peak: 100}, unsure},
	} {
		var got oomCounts
		if got.add(1, c.limitFacts); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestVictimNeedsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		victimFacts
		want Verdict
	}{
		"no kill":                       {victimFacts{size: 200 * mib}, NotVictim},
		"a hog beside a larger one":     {victimFacts{kills: 2, explained: 1, direct: true, size: 90 * mib, othersSize: 250 * mib, othersActive: true}, Victim},
		"one of many workers":           {victimFacts{kills: 3, direct: true, size: 30 * mib, othersSize: 31 * mib, othersActive: true}, Victim},
		"an unmeasured child, alone":    {victimFacts{kills: 2}, Victim},
		"a small writer to a tmpfs":     {victimFacts{kills: 2, direct: true, tmpfs: 240 * mib}, Victim},
		"small, beside another's hog":   {victimFacts{kills: 1, direct: true, size: 30 * mib, othersSize: 200 * mib, othersActive: true}, MaybeVictim},
		"small, beside its own hogs":    {victimFacts{kills: 9, direct: true}, MaybeVictim},
		"large, but the kill is taken":  {victimFacts{kills: 1, explained: 1, direct: true, size: 90 * mib}, MaybeVictim},
		"small, and long after the OOM": {victimFacts{kills: 1, direct: true, sinceKill: time.Minute}, NotVictim},
	} {
		if c.limit = 256 * mib; c.verdict() != c.want {
			t.Errorf("%s: got %d", name, c.verdict())
		}
	}
}
