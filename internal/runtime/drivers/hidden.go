package drivers

import (
	"encoding/hex"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/runtime/backend"
)

// visibleVariable lists the NVIDIA cards that a process may use. CUDA obeys it, and no other driver does.
const visibleVariable = "CUDA_VISIBLE_DEVICES"

// withoutHidden drops from one back end's adapters the cards that the user has hidden.
func (s Set) withoutHidden(adapters []Adapter) []Adapter {
	list, isSet := os.LookupEnv(visibleVariable)
	if !isSet {
		return adapters
	}
	isNVIDIA := func(a Adapter) bool { return a.Vendor == backend.NVIDIA }
	cards := slices.DeleteFunc(slices.Clone(adapters), func(a Adapter) bool { return !isNVIDIA(a) })
	if len(cards) == 0 || cards[0].Driver.Name() == "cuda" {
		return adapters
	}
	shown := s.shownByCUDA()
	return slices.DeleteFunc(slices.Clone(adapters), func(a Adapter) bool {
		isShown := slices.ContainsFunc(shown, func(b Adapter) bool { return b.UUID == a.UUID })
		return isNVIDIA(a) && !isShown && !isListed(a, list, len(cards))
	})
}

func (s Set) shownByCUDA() []Adapter {
	for _, driver := range s {
		if driver.Name() == "cuda" {
			shown, _ := adaptersOf(driver) // It fails when every card is hidden.
			return shown
		}
	}
	return nil
}

// isListed reads the list itself, for a card that CUDA cannot serve. Only CUDA knows
// which card has which number, so numbers count only if they name all of the cards.
func isListed(a Adapter, list string, cards int) bool {
	numbers := map[int]bool{}
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if start, ok := strings.CutPrefix(entry, "GPU-"); ok && start != "" {
			if strings.HasPrefix(hex.EncodeToString(a.UUID[:]), strings.ToLower(strings.ReplaceAll(start, "-", ""))) {
				return true
			}
			continue
		}
		number, err := strconv.Atoi(entry)
		if err != nil || number < 0 || number >= cards {
			break // CUDA ignores what follows a bad entry.
		}
		numbers[number] = true
	}
	return len(numbers) == cards
}
