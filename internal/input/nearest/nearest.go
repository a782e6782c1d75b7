// Package nearest finds what a mistyped word was meant to be.
package nearest

import "strings"

const (
	// longestWord bounds the work. Nothing that is longer is near a name of ours.
	longestWord = 64
	// shortestPart is the shortest word that counts as the start or the end of a choice.
	shortestPart = 4
	// lettersPerEdit says how far near reaches: one edit in so many letters.
	lettersPerEdit = 3
	maxEdits       = 3
)

// Of returns the choice that a word is a slip for, or "" if none is near. Case doesn't count. Among equals the first wins.
func Of(word string, choices []string) string {
	if len(word) > longestWord {
		return ""
	}
	word = strings.ToLower(word)
	best, fewest := "", maxEdits+1
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		edits, allowed := distance(word, lower), min(len(word), len(lower))/lettersPerEdit
		// "version" is nearer to targetVersion than its count of edits says, and so is pvcName to pvc.
		isPart := len(word) >= shortestPart && (strings.HasPrefix(lower, word) || strings.HasSuffix(lower, word))
		if isPart || strings.TrimSuffix(word, "name") == lower {
			edits, allowed = min(edits, maxEdits), maxEdits
		}
		if edits <= allowed && edits < fewest {
			best, fewest = choice, edits
		}
	}
	return best
}

// OneSlipApart reports whether two words differ in no more than case and one edit.
func OneSlipApart(a, b string) bool {
	return len(a) <= longestWord && len(b) <= longestWord && distance(strings.ToLower(a), strings.ToLower(b)) <= 1
}

// distance counts the letters that must be added, removed, replaced or swapped with their neighbour.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			if i == 0 || j == 0 {
				rows[i][j] = i + j
				continue
			}
			replaced := rows[i-1][j-1]
			if a[i-1] != b[j-1] {
				replaced++
			}
			rows[i][j] = min(replaced, rows[i-1][j]+1, rows[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				rows[i][j] = min(rows[i][j], rows[i-2][j-2]+1)
			}
		}
	}
	return rows[len(a)][len(b)]
}
