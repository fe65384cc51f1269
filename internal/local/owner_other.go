//go:build !unix

package local

// ownedByUser is false where no supervisor can run.
func ownedByUser(string) bool { return false }
