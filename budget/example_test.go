package budget_test

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
)

func ExampleSize() {
	size, err := budget.Size(amqp.Publishing{
		ContentType: "application/json",
		Headers:     amqp.Table{"context": make([]byte, 245_000)},
	})
	fmt.Println(size, size <= 131072-8, err)
	// Output: 245048 false <nil>
}
