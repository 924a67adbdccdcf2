package hlsl

import (
	"errors"
	"strings"
	"testing"
)

// The layouts are those that DXC writes for Direct3D.
const declarations = `
	RWByteAddressBuffer raw;
	struct Ragged { double wide; float narrow; };
	struct Shifted { Ragged first; float after; };
	struct Aligned { Ragged first; double after; float f() { return 0; } };
	struct Derived : Ragged { float after; };
	typedef struct { Shifted inner[2]; } Holder;
	namespace space { struct Rows { row_major float2x2 m; }; }
	typedef space::Rows Rows;
	struct Columns { matrix<float, 2, 3> m; };
	struct Whole { uint2x2 m; };
	struct WholeRows { row_major uint2x2 m; };
	StructuredBuffer<Shifted> items;
	static const int2x2 kernel = { 1, 2, 3, 4 };
`

func checkRefusal(t *testing.T, source string, err error, want string) {
	t.Helper()
	if want == "" && err == nil || errors.Is(err, errors.ErrUnsupported) && want != "" && strings.Contains(err.Error(), want) {
		return
	}
	t.Errorf("%s gives %v; want %q", source, err, want)
}

func TestLayoutsThatSlangGetsWrongAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		"void f() { raw.Load<Ragged>(0); raw.Load<Aligned>(0); items[0]; }":           "",
		"void f() { raw.Load<Columns>(sizeof(Columns)); raw.Load<WholeRows>(0); }":    "",
		"void f(Shifted s, int2x2 m) { raw.Store(0, s.after); raw.Store2(0, m[0]); }": "",
		"void f() { raw.Load<Shifted>(0); }":                                          "Store of Shifted",
		"void f() { raw.Load<Derived>(0); }":                                          "Store of Derived",
		"void f(Holder h) { raw.Store(0, h); }":                                       "Store of Holder",
		"void f() { raw.Store(0, items[1]); }":                                        "Store of Shifted",
		"void f() { raw.Store(0, (Shifted)0); }":                                      "Store of Shifted",
		"void f(uint i) { raw.Load<Ragged>(i * sizeof(Ragged)); }":                    "sizeof(Ragged)",
		"void f() { raw.Store(0, int2x3(1, 2, 3, 4, 5, 6)); }":                        "column-major int2x3",
		"StructuredBuffer<Whole> whole;":                                              "column-major uint2x2",
		"struct S { RWStructuredBuffer<int3x2> b; }; S s;":                            "column-major int3x2",
		"cbuffer C : register(b0) { float a; bool3x3 b; }":                            "column-major bool3x3",
		"[[vk::push_constant]] Whole pushed;":                                         "column-major uint2x2",
		"void f(uint n, uint stride) { items.GetDimensions(n, stride); }":             "GetDimensions",
		"struct Flags { bool a, b; }; uint f() { return sizeof(Flags); }":             "counts a bool",
		"int4x4 global;": "column-major int4x4",
	} {
		checkRefusal(t, source, Scan(declarations+source).CheckForSlang(ColumnMajor, false), want)
	}
	checkRefusal(t, "-Zpr", Scan("int4x4 global;").CheckForSlang(RowMajor, false), "")
}

func TestRawMatricesInAnotherOrderThanDXCsAreRefused(t *testing.T) {
	for _, c := range []struct {
		source       string
		usual, fixed Order
		want         string
	}{
		{"raw.Load<float4x4>(0);", ColumnMajor, ColumnMajor, ""},
		{"raw.Load<float4x4>(0);", RowMajor, RowMajor, ""},
		{"raw.Load<Rows>(0); raw.Load<float1x4>(0);", ColumnMajor, RowMajor, ""},
		{"float4x4 a; float4 v; raw.Store(0, mul(v, a));", ColumnMajor, RowMajor, ""},
		{"float4x4 a; raw.Store(0, mul(a, transpose(a)));", ColumnMajor, RowMajor, "column_major float4x4"},
		{"raw.Load<Columns>(0);", ColumnMajor, RowMajor, "column_major float2x3"},
		{"raw.Load<Rows>(0);", ColumnMajor, ColumnMajor, "row_major float2x2"},
		{"raw.Load<float4x4>(0);", RowMajor, ColumnMajor, "row_major float4x4"},
		{"\n#pragma pack_matrix(row_major)\nraw.Load<float4x4>(0);", ColumnMajor, ColumnMajor, "row_major float4x4"},
	} {
		source := Scan(declarations + "void f() {" + c.source + "}")
		checkRefusal(t, c.source, source.CheckForDXC(c.usual, func() Order { return c.fixed }), c.want)
	}
}
