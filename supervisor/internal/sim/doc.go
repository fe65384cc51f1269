// Package sim holds only tests. They run a whole supervisor, with its real loops, store, calls
// service and routes, against the fake driver, on the virtual clock of testing/synctest.
//
// TestSimulation is the seeded simulation: users work at random while faults strike. To give it a
// new operation, add a row to actions in user_test.go. A new fault goes in faults_test.go.
// The other tests each cause one fault at one chosen step. The benchmark shows how costs grow up to 10,000 sandboxes.
package sim
