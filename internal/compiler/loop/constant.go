package loop

// IsConstant reports whether e reads only what is known at initialisation.
func (e *Expr) IsConstant() bool { return e.isConstant(map[*Tensor]bool{}) }

func (e *Expr) isConstant(seen map[*Tensor]bool) bool {
	constant := true
	e.Walk(func(part *Expr) {
		if !constant || part.Kind != Element || seen[part.Tensor] {
			return
		}
		seen[part.Tensor] = true
		switch def := part.Tensor.Def.(type) {
		case *Constant:
		case *Input:
			constant = def.Fixed
		case *Mapping:
			constant = def.Body.isConstant(seen)
		default:
			constant = false
		}
	})
	return constant
}
