package stitch

import (
	"cmp"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// identityTable holds the scope and asset that stitched flows have for each address.
type identityTable map[flow.Addr]identity

type identity struct {
	scope flow.Scope
	asset flow.AssetID
	// start is that of the flow that supplied the identity. The latest is kept.
	start int64
	// isObserved marks an identity from the address's own interface, which takes precedence.
	isObserved bool
	// isAmbiguous marks an address that several scopes use.
	isAmbiguous bool
}

func (t identityTable) add(f *flow.Flow) {
	if f.HasTraits(flow.Stitched) {
		t.addIdentity(f.Src, identity{scope: f.SrcScope, asset: f.SrcAsset, start: f.Start, isObserved: f.Side&flow.AtSrc != 0})
		t.addIdentity(f.Dst, identity{scope: f.DstScope, asset: f.DstAsset, start: f.Start, isObserved: f.Side&flow.AtDst != 0})
	}
}

func (t identityTable) addIdentity(addr flow.Addr, next identity) {
	if next.scope == 0 && next.asset == 0 {
		return
	}
	knownIdentity, isKnown := t[addr]
	switch {
	case !isKnown, next.isObserved && !knownIdentity.isObserved:
	case next.isObserved != knownIdentity.isObserved:
		return
	default:
		isAmbiguous := knownIdentity.isAmbiguous || knownIdentity.scope != next.scope
		if next.start <= knownIdentity.start {
			next = knownIdentity
		}
		next.isAmbiguous = isAmbiguous
	}
	t[addr] = next
}

// apply sets the missing scopes and assets of a flow that is not stitched.
func (t identityTable) apply(f *flow.Flow) {
	if f.HasTraits(flow.Stitched) {
		return
	}
	if src := t[f.Src]; f.SrcScope == 0 && !src.isAmbiguous {
		f.SrcScope = src.scope
		f.SrcAsset = cmp.Or(f.SrcAsset, src.asset)
	}
	if dst := t[f.Dst]; f.DstScope == 0 && !dst.isAmbiguous {
		f.DstScope = dst.scope
		f.DstAsset = cmp.Or(f.DstAsset, dst.asset)
	}
}
