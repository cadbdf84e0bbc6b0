package neon

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// virtualRegister matches a reference to a virtual register. Its second character is the register's
// class.
var virtualRegister = regexp.MustCompile(`\{[rv]\d+\}`)

// allocateRegisters replaces virtual registers with physical ones by linear scan. It omits a vector
// copy whose source is not used again.
func allocateRegisters(instructions []instruction) ([]instruction, error) {
	// R18 belongs to the platform, and the registers above R25 to the assembler and the runtime.
	isUsed := map[byte][]bool{'r': make([]bool, 26), 'v': make([]bool, 32)}
	isUsed['r'][18] = true
	lastUses := findLastUses(instructions)
	numbers := map[string]int{}
	var allocated []instruction
	for position, current := range instructions {
		registers := current.listRegisters()
		if current.opcode == copyOpcode && lastUses[registers[0]] == position {
			numbers[registers[1]] = numbers[registers[0]]
			delete(numbers, registers[0])
			continue
		}
		for _, register := range registers {
			if _, exists := numbers[register]; exists {
				continue
			}
			number := slices.Index(isUsed[register[1]], false)
			if number < 0 {
				return nil, errors.New("too many registers are live")
			}
			isUsed[register[1]][number] = true
			numbers[register] = number
		}
		allocated = append(allocated, current.renameRegisters(numbers))
		for register, number := range numbers {
			if lastUses[register] == position {
				isUsed[register[1]][number] = false
				delete(numbers, register)
			}
		}
	}
	return allocated, nil
}

// findLastUses returns the last position at which each register is live. A register that is defined
// before a loop and used in it is live until the loop's branch.
func findLastUses(instructions []instruction) map[string]int {
	firstUses := map[string]int{}
	lastUses := map[string]int{}
	labels := map[string]int{}
	for position, current := range instructions {
		for _, register := range current.listRegisters() {
			if _, exists := firstUses[register]; !exists {
				firstUses[register] = position
			}
			lastUses[register] = position
		}
		if label, isLabel := strings.CutSuffix(current.opcode, ":"); isLabel {
			labels[label] = position
		}
		for _, operand := range current.operands {
			loopStart, isBackwardBranch := labels[operand]
			for register, lastUse := range lastUses {
				if isBackwardBranch && firstUses[register] < loopStart && loopStart < lastUse {
					lastUses[register] = position
				}
			}
		}
	}
	return lastUses
}

func (i instruction) listRegisters() []string {
	return virtualRegister.FindAllString(i.opcode+strings.Join(i.operands, ""), -1)
}

func (i instruction) renameRegisters(numbers map[string]int) instruction {
	rename := func(text string) string {
		return virtualRegister.ReplaceAllStringFunc(text, func(register string) string { return strconv.Itoa(numbers[register]) })
	}
	renamed := instruction{opcode: rename(i.opcode)}
	if i.opcode == copyOpcode {
		renamed.opcode = "VMOV"
	}
	for _, operand := range i.operands {
		renamed.operands = append(renamed.operands, rename(operand))
	}
	return renamed
}
