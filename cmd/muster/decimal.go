package main

import (
	"strings"

	"github.com/spf13/pflag"
)

// readDecimal keeps an integer flag from reading 010 as octal. Leading zeros come
// from host names and seq -w.
func readDecimal(flag *pflag.Flag) {
	if strings.HasPrefix(strings.TrimPrefix(flag.Value.Type(), "u"), "int") {
		flag.Value = decimal{flag.Value}
	}
}

type decimal struct{ pflag.Value }

func (d decimal) Set(text string) error {
	digits := strings.TrimLeft(text, "+-")
	sign := text[:len(text)-len(digits)]
	for len(digits) > 1 && digits[0] == '0' && strings.ContainsAny(digits[1:2], "0123456789_") {
		digits = strings.TrimPrefix(digits[1:], "_")
	}
	return d.Value.Set(sign + digits)
}
