// Takes pairs of a kind of value and a statement, and runs each with such a parameter.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

func main() {
	values := map[string]any{
		"text":    "café",
		"integer": 42,
		"uuid":    uuid.UUID{15: 42},
		"bytes":   []byte{0, 255, 'a'},
		"json":    `{"a": "b"}`,
	}
	connection, err := pgx.Connect(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	for i := 1; i < len(os.Args); i += 2 {
		if _, err := connection.Exec(context.Background(), os.Args[i+1], values[os.Args[i]]); err != nil {
			fmt.Println(os.Args[i+1], err)
		}
	}
}
