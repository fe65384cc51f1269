package proto

// HeaderWarning comes with a backup once for each thing that it leaves out or may have lost.
const HeaderWarning = "X-Bulkhead-Warning"

// A RestoreQuery says how a backup goes into a workspace.
type RestoreQuery struct {
	// Exact also removes what the backup lacks.
	Exact bool `query:"exact"`
}

// An UnsavedQuery goes with the question of what a backup or rebuild would leave out.
type UnsavedQuery struct {
	// Keep is as in [RebuildRequest].
	Keep []string `query:"keep"`
}

// Unsaved describes the files that were made, changed or removed under the directory that commands
// start in, and that lie outside the workspace. No backup has them, and a rebuild drops them.
type Unsaved struct {
	// Dir is where commands start. It is empty if nothing would be left out.
	Dir string `json:"directory,omitempty"`
	// Count is zero beside a Dir if the files could not be examined.
	Count int `json:"count"`
	// Examples are the first few, relative to Dir. One that ends in "/" is a directory that lost an entry or is new.
	Examples []string `json:"examples,omitempty"`
	// Message says all this as a clause.
	Message string `json:"message,omitempty"`
}
