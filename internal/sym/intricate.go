package sym

// Exceeds reports whether the expressions, written out, have more than limit atoms. Substitution
// multiplies that number, so whatever substitutes again and again must stop at some limit.
func Exceeds(limit int, es ...Expr) bool {
	for _, e := range es {
		for range e.Atoms() {
			if limit--; limit < 0 {
				return true
			}
		}
	}
	return false
}
