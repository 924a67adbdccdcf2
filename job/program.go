package job

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
)

// program compiles and initialises a job's operator, and returns a job that records it.
func (p *Plan) program(ctx context.Context, j *Job) (*Job, error) {
	compiled, err := own(p, func() (*weft.CompiledOperator, error) { return j.operator.Compile(0) })
	if err != nil {
		return nil, err
	}
	inputs := len(compiled.Inputs())
	if len(j.uses) != inputs+len(compiled.Outputs()) || slices.ContainsFunc(j.uses[inputs:], func(u Use) bool { return u.mode == reads }) {
		return nil, fault.Invalidf("it needs a use for each of %d inputs, and then a Create or Write for each of %d outputs", inputs, len(compiled.Outputs()))
	}
	if slices.ContainsFunc(j.uses[:inputs], func(u Use) bool { return u.mode == creates }) {
		return nil, fault.Invalidf("it says that it creates an input")
	}
	needs := compiled.BindingProperties()
	persistent, err := own(p, func() (*weft.Buffer, error) { return p.device.NewBuffer(needs.PersistentBytes, weft.DeviceMemory) })
	if err != nil {
		return nil, err
	} else if err := p.initialise(ctx, compiled, persistent); err != nil {
		return nil, err
	}
	scratch := &Buffer{name: j.name + "'s scratch", size: needs.TemporaryBytes}
	return &Job{name: j.name, uses: append(slices.Clone(j.uses), scratch.Create()), record: func(list *weft.CommandList, ranges []weft.Range) error {
		table, err := p.device.NewBindingTable(compiled)
		if err != nil {
			return err
		}
		return cmp.Or(table.BindInputs(ranges[:inputs]...), table.BindOutputs(ranges[inputs:len(j.uses)]...),
			table.BindTemporary(ranges[len(j.uses)]), table.BindPersistent(persistent.All()), list.Dispatch(table))
	}}, nil
}

func (p *Plan) initialise(ctx context.Context, compiled *weft.CompiledOperator, persistent *weft.Buffer) (err error) {
	once := &Plan{}
	defer func() { err = errors.Join(err, once.Close()) }()
	initializer, err := p.device.NewInitializer(compiled)
	if err != nil {
		return err
	}
	scratch, err := own(once, func() (*weft.Buffer, error) {
		return p.device.NewBuffer(initializer.BindingProperties().TemporaryBytes, weft.DeviceMemory)
	})
	if err != nil {
		return err
	}
	list, err := own(once, func() (*weft.CommandList, error) { return p.device.NewCommandList(weft.OneTime) })
	if err != nil {
		return err
	}
	table, err := p.device.NewBindingTable(initializer)
	if err != nil {
		return err
	}
	return cmp.Or(table.BindOutputs(persistent.All()), table.BindTemporary(scratch.All()), list.Begin(), list.Dispatch(table), list.End(), list.Run(ctx))
}
