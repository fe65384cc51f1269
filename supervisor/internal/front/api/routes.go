package api

import (
	"iter"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/replay"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/logs"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// handlers has one entry for each of [proto.Routes]. Most only decode a request for package calls, and send its reply.
func (s *Server) handlers() map[proto.Route]handler {
	return map[proto.Route]handler{
		proto.RouteHealth:    func(x *exchange) error { return x.answer(x.box.Health(x.ctx)) },
		proto.RouteResources: func(x *exchange) error { return x.answer(x.box.Resources(x.ctx)) },
		proto.RouteProcesses: func(x *exchange) error { return x.answer(x.box.Processes(x.ctx)) },
		proto.RouteJournal:   withQuery(readJournal),

		proto.RouteExec:       noQuery(withBody(func(x *exchange, req proto.ExecRequest) error { return x.answer(x.box.Exec(x.ctx, req)) })),
		proto.RouteDetach:     noQuery(withBody(func(x *exchange, req proto.ExecRequest) error { return x.answer(x.box.Detach(x.ctx, req)) })),
		proto.RouteExecStream: noQuery(execStream),
		proto.RouteAttach:     withQuery(attach),
		proto.RouteCommands:   withQuery(func(x *exchange, q proto.CommandFilter) error { return x.answer(x.box.FindCommands(x.ctx, q)) }),
		proto.RouteCommand:    withQuery(func(x *exchange, q proto.CommandQuery) error { return x.answer(x.box.Command(x.ctx, x.param("id"), q)) }),
		proto.RouteExpect: withBody(func(x *exchange, req proto.ExpectRequest) error {
			return x.answer(x.box.Expect(x.ctx, x.param("id"), req))
		}),
		proto.RouteInput: withBody(func(x *exchange, req proto.InputRequest) error {
			return x.done(x.box.SendInput(x.ctx, x.param("id"), req))
		}),
		proto.RouteSignal: withBody(func(x *exchange, req proto.SignalRequest) error {
			return x.answer(x.box.Signal(x.ctx, x.param("id"), req))
		}),
		proto.RouteResize: withBody(func(x *exchange, size proto.WindowSize) error {
			return x.done(x.box.Resize(x.ctx, x.param("id"), size))
		}),
		proto.RouteKill: withBody(func(x *exchange, req proto.KillRequest) error { return x.answer(x.box.Kill(x.ctx, x.param("id"), req)) }),

		proto.RouteCreateSession:    withBody(func(x *exchange, req proto.SessionRequest) error { return x.answer(x.box.CreateSession(x.ctx, req)) }),
		proto.RouteSessions:         func(x *exchange) error { return x.answer(x.box.Sessions(x.ctx)) },
		proto.RouteInterruptSession: func(x *exchange) error { return x.answer(x.box.InterruptSession(x.ctx, x.param("session"))) },
		proto.RouteCloseSession:     func(x *exchange) error { return x.done(x.box.CloseSession(x.ctx, x.param("session"))) },

		proto.RouteReadFile:   withQuery(func(x *exchange, q proto.FileQuery) error { return x.answerBytes(x.box.ReadFile(x.ctx, q)) }),
		proto.RouteWriteFile:  withQuery(func(x *exchange, q proto.FileQuery) error { return x.answer(x.box.WriteFile(x.ctx, q, x.upload())) }),
		proto.RouteStatFile:   withQuery(func(x *exchange, q proto.FileQuery) error { return x.answer(x.box.StatFile(x.ctx, q)) }),
		proto.RouteListFiles:  withQuery(func(x *exchange, q proto.FileQuery) error { return x.answer(x.box.ListFiles(x.ctx, q)) }),
		proto.RouteRemoveFile: withQuery(func(x *exchange, q proto.FileQuery) error { return x.done(x.box.RemoveFile(x.ctx, q)) }),
		proto.RouteDownload:   withQuery(func(x *exchange, q proto.FileQuery) error { return x.answerTar(x.box.Download(x.ctx, q)) }),
		proto.RouteUpload:     withQuery(func(x *exchange, q proto.FileQuery) error { return x.done(x.box.Upload(x.ctx, q, x.upload())) }),

		proto.RouteMakeDirectory: withQuery(func(x *exchange, q proto.FileQuery) error { return x.answer(x.box.MakeDirectory(x.ctx, q)) }),
		proto.RouteMoveFile:      withQuery(func(x *exchange, q proto.FileQuery) error { return x.answer(x.box.MoveFile(x.ctx, q)) }),
		proto.RouteSetAttributes: withQuery(func(x *exchange, q proto.FileQuery) error {
			return withBody(func(x *exchange, req proto.AttributesRequest) error {
				return x.answer(x.box.SetAttributes(x.ctx, q, req))
			})(x)
		}),

		proto.RouteCreateWatch: withQuery(func(x *exchange, q proto.WatchQuery) error { return x.answer(x.box.CreateWatch(x.ctx, q)) }),
		proto.RouteReadWatch: withQuery(func(x *exchange, q proto.WaitQuery) error {
			return x.answer(x.box.ReadWatch(x.ctx, x.param("watch"), q))
		}),
		proto.RouteCloseWatch: noQuery(func(x *exchange) error { return x.done(x.box.CloseWatch(x.ctx, x.param("watch"))) }),

		proto.RoutePort: forwardPort,

		proto.RouteSandbox: func(x *exchange) error { return x.answer(x.box.Status(x.ctx)) },
		proto.RouteStart:   operation((*calls.Sandbox).Start),
		proto.RouteStop:    operation((*calls.Sandbox).Stop),
		proto.RoutePause:   operation((*calls.Sandbox).Pause),
		proto.RouteDelete:  operation((*calls.Sandbox).Delete),
		proto.RouteRebuild: operationWithBody(func(x *exchange, req proto.RebuildRequest, q proto.OperationQuery) (*proto.Operation, error) {
			return x.box.Rebuild(x.ctx, req, q)
		}),
		proto.RouteUpdate: operationWithBody(func(x *exchange, req proto.UpdateRequest, q proto.OperationQuery) (*proto.Operation, error) {
			return x.box.Update(x.ctx, req, q)
		}),
		proto.RouteExtend:  withBody(func(x *exchange, req proto.ExtendRequest) error { return x.answer(x.box.Extend(x.ctx, req)) }),
		proto.RouteCommit:  withBody(func(x *exchange, req proto.CommitRequest) error { return x.answer(x.box.Commit(x.ctx, req)) }),
		proto.RouteBackup:  backup,
		proto.RouteRestore: withQuery(func(x *exchange, q proto.RestoreQuery) error { return x.done(x.box.Restore(x.ctx, q, x.upload())) }),
		proto.RouteUnsaved: withQuery(func(x *exchange, q proto.UnsavedQuery) error { return x.answer(x.box.Unsaved(x.ctx, q)) }),

		proto.RouteSetNetwork: withBody(func(x *exchange, req proto.NetworkRequest) error { return x.answer(x.box.SetNetwork(x.ctx, req)) }),
		proto.RouteNetworkLog: noQuery(func(x *exchange) error { return x.answer(x.box.NetworkLog(x.ctx)) }),

		proto.RouteCreateSnapshot: noQuery(withBody(func(x *exchange, req proto.SnapshotRequest) error { return x.answer(x.box.Snapshot(x.ctx, req)) })),
		proto.RouteFork:           noQuery(withBody(func(x *exchange, req proto.ForkRequest) error { return x.answer(x.box.Fork(x.ctx, req)) })),
		proto.RouteReset: operationWithBody(func(x *exchange, req proto.ResetRequest, q proto.OperationQuery) (*proto.Operation, error) {
			return x.box.Reset(x.ctx, req, q)
		}),
		proto.RouteSnapshots:      noQuery(func(x *exchange) error { return x.answer(x.client.Snapshots(x.ctx)) }),
		proto.RouteSnapshot:       noQuery(func(x *exchange) error { return x.answer(x.client.Snapshot(x.ctx, x.param("snapshot"))) }),
		proto.RouteDeleteSnapshot: noQuery(func(x *exchange) error { return x.answer(x.client.DeleteSnapshot(x.ctx, x.param("snapshot"))) }),

		proto.RouteEvents: withPeriod(s.listEvents),
		proto.RouteSamples: withPeriod(func(x *exchange, q proto.TimelineQuery) error {
			return x.answer(s.Recorder.Samples(x.ctx, x.box.ID(), q))
		}),
		proto.RouteHistory:    withQuery(listHistory),
		proto.RouteExport:     withQuery(exportHistory),
		proto.RouteReplay:     s.replay(historyOfSandbox),
		proto.RouteDiagnose:   withQuery(s.diagnose),
		proto.RouteLogs:       noQuery(func(x *exchange) error { return x.answer(s.Recorder.Logs(x.ctx, x.box.ID()), nil) }),
		proto.RouteSearchLogs: withQuery(func(x *exchange, q proto.LogQuery) error { return s.searchLogs(x, x.box.ID(), q) }),
		proto.RouteDownloadLog: noQuery(func(x *exchange) error {
			return s.searchLogs(x, x.box.ID(), proto.LogQuery{Logs: []string{x.param("log")}})
		}),

		proto.RouteCreatePool: noQuery(withBody(func(x *exchange, req proto.PoolRequest) error { return x.answer(x.client.CreatePool(x.ctx, req)) })),
		proto.RoutePools:      noQuery(func(x *exchange) error { return x.answer(x.client.Pools(), nil) }),
		proto.RoutePool:       noQuery(func(x *exchange) error { return x.answer(x.client.Pool(x.param("pool"))) }),
		proto.RouteDeletePool: noQuery(func(x *exchange) error { return x.answer(x.client.DeletePool(x.ctx, x.param("pool"))) }),
		proto.RouteTake: noQuery(withBody(func(x *exchange, req proto.TakeRequest) error {
			return x.answer(x.client.Take(x.ctx, x.param("pool"), req))
		})),

		proto.RouteReport:        s.withReport(sendReport),
		proto.RouteReportCSV:     s.withReport(sendReportCSV),
		proto.RouteReportPage:    s.withReport(s.sendReportPage),
		proto.RouteDiagnosisPage: withQuery(s.diagnosisPage),

		proto.RouteSupervisorHealth: s.health,
		proto.RouteDoctor:           func(x *exchange) error { return x.answer(s.Doctor(x.ctx, x.client.ReadOnly), nil) },
		proto.RouteCreate: operationWithBody(func(x *exchange, spec proto.Spec, q proto.OperationQuery) (*proto.Operation, error) {
			return x.client.Create(x.ctx, spec, q)
		}),
		proto.RouteKeepAlive: withBody(func(x *exchange, req proto.KeepAliveRequest) error { return x.done(x.client.KeepAlive(req)) }),
		proto.RouteSandboxes: withQuery(func(x *exchange, q proto.SandboxQuery) error { return x.answer(x.client.Sandboxes(x.ctx, q)) }),
		proto.RouteOperation: withQuery(func(x *exchange, q proto.WaitQuery) error {
			return x.answer(x.client.Operation(x.ctx, x.param("id"), q.Wait.Duration()))
		}),
		proto.RouteTop:           noQuery(func(x *exchange) error { return x.answer(s.Recorder.Top(), nil) }),
		proto.RouteSearchAllLogs: withQuery(func(x *exchange, q proto.LogQuery) error { return s.searchLogs(x, logs.Everyone, q) }),
		proto.RouteReplayExport:  s.replay(func(x *exchange) (*replay.Export, error) { return replay.Read(x.r.Body) }),
	}
}

func (s *Server) health(x *exchange) error {
	health := proto.SupervisorHealth{Health: proto.Healthy, Problems: s.Calls.Problems(), Version: version.String(), Driver: s.Driver, Namespace: s.Namespace}
	if len(health.Problems) > 0 {
		health.Health = proto.Degraded
	}
	return x.answer(health, nil)
}

func readJournal(x *exchange, q proto.JournalQuery) error {
	return x.box.Journal(x.ctx, q, func(records iter.Seq2[*proto.LogRecord, error]) error { return replyLines(x, records, q.Follow) })
}

func backup(x *exchange) error {
	archive, warnings, err := x.box.Backup(x.ctx)
	for _, warning := range warnings {
		x.w.Header().Add(proto.HeaderWarning, warning)
	}
	return x.answerTar(archive, err)
}
