package calls

import (
	"strings"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
)

// maxShells bounds the sessions that are remembered for one sandbox.
const maxShells = 256

const lostShellNotice = "the sandbox has restarted since this session was last used, so its shell was lost and this is a fresh one"

// shells remembers in which run of an agent each caller believes its session to be, to tell it of a restart.
type shells struct {
	mu sync.Mutex
	// boots holds an agent's boot id, by sandbox id and session name.
	boots map[string]map[string]string
}

// noteCommand is told of each command in a session. If the session's shell was lost, the first
// result that reaches a caller gets a notice. A command without a result leaves that for the next.
func (s *shells) noteCommand(agent *agentconn.Agent, session string, result *proto.Result) {
	if session == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if boot, known := s.boots[agent.ID][session]; known && boot != agent.Boot {
		if result == nil || result.Session == nil {
			return
		}
		result.Session.Notice = strings.TrimSuffix(lostShellNotice+"; "+result.Session.Notice, "; ")
	}
	s.set(agent, session)
}

// noteCreated is told of a session that a caller made, and so expects to be fresh.
func (s *shells) noteCreated(agent *agentconn.Agent, session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(agent, session)
}

func (s *shells) set(agent *agentconn.Agent, session string) {
	boots := s.boots[agent.ID]
	if _, known := boots[session]; boots == nil || !known && len(boots) >= maxShells {
		boots = map[string]string{}
		s.boots[agent.ID] = boots
	}
	boots[session] = agent.Boot
}

func (s *shells) forget(sandboxID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.boots, sandboxID)
}
